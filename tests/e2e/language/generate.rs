//! Random Starlark, from a grammar that mostly gives each operation the types that it takes.

use fastrand::Rng;

/// A capital between `<` and `>` stands for an expression of the kind that has that letter, and
/// `«a¦b»` for one of its choices.
struct Kind {
    letter: char,
    /// Between spaces.
    atoms: &'static str,
    /// One on each line.
    forms: &'static str,
}

/// The kinds that are values, which `<A>` chooses among.
const ANY: &str = "IIFSSSBLLTDERY";

const KINDS: &[Kind] = &[
    Kind { letter: 'N', atoms: "0 1 2 3 -1 -2 4 5 -7", forms: "" },
    Kind { letter: 'P', atoms: "0 1 2 3 -1 -2 -3 5 -9 99 None 2147483647 -2147483648", forms: "" },
    Kind {
        letter: 'I',
        atoms: "0 1 -1 2 3 4 7 -5 10 255 65536 1073741824 2147483647 2147483648 -2147483648 \
            -2147483649 4294967296 9007199254740992 9007199254740993 9223372036854775807 \
            9223372036854775808 -9223372036854775808 18446744073709551616 0x7fffffff 0o17 0b101",
        forms: "(<I> «+¦-¦*¦//¦%¦&¦|¦^» <I>)
            (<I> «+¦-¦*¦//¦%¦&¦|¦^» <I> «+¦-¦*¦//¦%¦&¦|¦^» <I>)
            (<I> «<<¦>>» «0¦1¦2¦30¦31¦32¦33¦62¦63¦64¦100¦511¦512¦-1»)
            («-¦+¦~»<I>)
            «abs¦int»(<I>)
            int(«<F>¦<B>¦str(<I>)»)
            int('«¦¦-¦+»«¦¦0¦0x¦0X¦0o¦0b¦ »«0¦1¦10¦77¦ff¦1_0¦99999999999999999999¦»'«¦, 0¦, 2¦, 8¦, 16¦, base=36»)
            len(«<S>¦<L>¦<T>¦<D>¦<E>¦<R>¦<Y>»)
            hash(«<S>¦<Y>»)
            ord(«<S>¦<Y>»[«:1¦-1:»])
            <S>.«find¦rfind¦count¦find¦rfind¦count¦index¦rindex»(<C>«¦, <P>¦, <P>, <P>»)
            (<L> + [1, 2]).index(«1¦2.0¦<A>»«¦, <P>¦, <P>, <P>»)
            «min¦max»(<I>, <I>, «<I>¦<F>»)
            <R>[<N>]",
    },
    Kind {
        letter: 'F',
        atoms: "0.0 -0.0 1.0 -1.5 0.1 2.5 .5 3. 1e5 1e6 123456789.0 1e-4 1e-5 0.9999995 1e21 1e100 \
            1.7e308 5e-324 2147483648.0 4294967296.0 9007199254740992.0 9223372036854775808.0 \
            float('inf') float('-inf') float('nan')",
        forms: "(<F> «+¦-¦*¦/¦//¦%» «<F>¦<I>»)
            (<I> «+¦-¦*¦/¦//¦%» <F>)
            (<I> / <I>)
            ((<I> * (1 << 511) << 511) «+¦-¦*¦/¦//¦%» <F>)
            («-¦+»<F>)
            abs(<F>)
            float(«<I>¦<B>¦str(<F>)¦str(<I>)»)
            float('«¦-¦+¦ »«1¦1.¦.5¦.¦1e3¦1E-400¦1e999¦1_0.0_1e1_0¦1_¦1__0¦1_.0¦Inf¦infinity¦NaN¦0x1p2¦»')",
    },
    Kind { letter: 'C', atoms: r"'a' 'a' 'b' 'aa' ',' '\x20' '' 'é' 'ab' '\n' 'é'[:1]", forms: "" },
    Kind {
        letter: 'S',
        atoms: r#"'' 'a' 'abc' 'aaa' 'banana' 'a,b,,c' '\x20a\x20\x20b\tc\n' 'Hello\x20World' 'ABC'
            'a\r\nb\n\n' '123' 'x1_y' 'é' 'café' 'Éa' '日本語' '😀b' 'ßǆİıᾳς' 'ǅa' 'ა' 'ƛ\u1c89' '٣²Ⅷ' '"\'\\'
            '\u00a0a\u0085\x1c' '\u200b\u00ad\U000e0001\ue000' 'e\u0301' '\0\a\177' r'\n\'' """a'b""""#,
        forms: "(<S> + <S>)
            («<S> * <N>¦<N> * <S>¦'' * <I>»)
            (<S> + 'ab')[«0¦1¦-1¦-3¦<N>»]
            <S>[«<P>¦»:«<P>¦»«¦¦:<P>»]
            <S>.«lower¦upper¦title¦capitalize¦strip¦lstrip¦rstrip»()
            <S>.«strip¦lstrip¦rstrip¦removeprefix¦removesuffix»(<C>)
            <S>.replace(<C>, <S>«¦, <N>¦, <I>»)
            <C>.join(«<W>¦<S>.elems()¦reversed(<S>.elems())¦<S>.codepoints()»)
            «str¦repr¦type»(<A>)
            «str¦type»(<S>.«elems¦elem_ords¦codepoints¦codepoint_ords»«¦()»)
            chr(«65¦233¦0¦55296¦128512¦1114112¦<N>»)
            ('%«d¦i¦o¦x¦X¦e¦E¦f¦F¦g¦G¦s¦r»' % «<I>¦<F>¦<F>»)
            ('«%s¦%r¦%c¦a%sb¦%%%s¦%s%¦%5d¦%s %s¦»' % «<A>¦(<A>,)»)
            ('%s=%«r¦s¦d»' % (<A>, <I>))
            ('%(a)«s¦r¦d¦%»«¦¦ %s¦ %(b)s»' % {'a': <A>})
            '«{}¦{0}¦{!r}¦{:}¦{k}¦{{¦}}¦{k!s:}»«{}¦{1}¦{k!r}¦{00}¦¦¦}¦{:3}¦{+1}»'.format(<A>, <A>, k=<A>)
            (<S> if <A> else <S>)",
    },
    Kind {
        letter: 'B',
        atoms: "True False",
        forms: "(«<I>¦<F>» «==¦!=¦<¦<=¦>¦>=» «<I>¦<F>»)
            («[<I>]¦[<F>]» «==¦!=¦<¦>=¦in¦not in» «[<I>]¦[<F>]¦[[<F>], [<I>]]»)
            (<S> «==¦<¦>=¦in¦not in» <S>)
            (<C> in <S>)
            (<L> «==¦<¦<=» <L>)
            (<T> «!=¦>¦>=» <T>)
            (<E> «==¦!=¦<¦<=¦>¦>=» <E>)
            (<Y> «==¦<¦in» <Y>)
            («<D> == <D>¦<R> == <R>¦<B> < <B>¦<A> == <A>¦<A> != <A>¦<A> < <A>»)
            («<K>¦<A>» «in¦not in» «<L>¦<T>¦<D>¦<E>»)
            («<I>¦<N>¦<F>» in «<R>¦<R>¦<Y>»)
            («not <A>¦<B> and not <B> or <B>¦not <I> == <I>»)
            bool(<A>)
            «any¦all»(<Q>)
            <S>.«isalnum¦isalpha¦isdigit¦islower¦isupper¦isspace¦istitle»()
            <S>.«startswith¦endswith»(«<C>¦(<C>, <S>)»«¦, <P>¦, <P>, <P>»)
            <E>.«issubset¦issuperset»(<Q>)
            hasattr(<A>, '«update¦pop¦elems¦index¦union¦x»')",
    },
    Kind {
        letter: 'W',
        atoms: "[] ['a'] ['b','a','é','B']",
        forms: "<S>.«split¦rsplit»(«¦None¦<C>¦<C>, <N>¦None, <N>»)
            <S>.splitlines(«¦True¦False»)
            list(<S>.«elems¦codepoints»())
            dir(<A>)",
    },
    Kind {
        letter: 'L',
        atoms: "[] [1] [3,1,2] [1,1.0,2,-0.0,0] ['b','a'] [(2,'a'),(1,'b'),(1,'a')] [[1],[]]",
        forms: "«<W>¦[<A>]¦[<I>, <F>, <I>]¦[<K>, <K>]»
            («<L> + <L>¦<L> * <N>¦<N> * <L>»)
            <L>[«<P>¦»:«<P>¦»«¦:<P>»]
            «list¦reversed¦sorted¦enumerate»(<Q>)
            sorted(<Q>, «key=str¦reverse=True¦type, True¦key=lambda x: len(repr(x)), reverse=<B>»)
            [«min¦max»(<Q>«¦, key=repr¦, key=lambda x: 0»)]
            enumerate(<Q>, <I>)
            zip(«¦<Q>¦<Q>, <Q>»)
            <D>.«keys¦values¦items»()
            [(x, y) for x in <Q> if x for y in «<Q>¦[x]»]
            [<D>.get(<K>«¦, <A>»), «<A> or <A>¦<A> and <A>»]
            [«<L>¦<T>»[<N>]]
            list(«<S>.elem_ords()¦<S>.codepoint_ords()¦<Y>.elems()»)",
    },
    Kind {
        letter: 'T',
        atoms: "() (1,) (1,2) ('a',None) (1.0,b'a')",
        forms: "«(<A>, <A>)¦tuple(<Q>)¦(<T> + <T>)¦(<T> * <N>)¦<T>[<P>:<P>:<P>]»
            <S>.«partition¦rpartition»(<C>)
            (lambda a, b=<A>, *c, d=1, **e: (a, b, c, d, e))(«<A>¦<A>, d=<A>¦*<Q>¦1, **<D>¦a=1, assert=2»)",
    },
    Kind { letter: 'K', atoms: "1 1.0 2 'a' 'b' None True (1,2) len", forms: "«<I>¦<F>¦<S>¦<T>¦<Y>»" },
    Kind { letter: 'Q', atoms: "[2,1] ()", forms: "«<L>¦<L>¦<T>¦<D>¦<E>¦range(<N>, <N>)¦range(2)¦<S>[:2].elems()¦<S>[:3].codepoints()¦<Y>.elems()»" },
    Kind {
        letter: 'D',
        atoms: "{} {'a':1} {'b':2,'a':[]} {1:'x',2:'y',(1,2):0}",
        forms: "«{<K>: <A>}¦{<K>: <A>, <K>: <A>}¦(<D> | <D>)»
            dict(«<D>¦zip(<Q>, <Q>)¦[(<K>, <A>), <T>]»«¦, a=<A>¦, é=1, assert=2»)
            {x: <A> for x in <Q>}",
    },
    Kind {
        letter: 'E',
        atoms: "set() set([1]) set([3,1,2]) set([2.0,1]) set(['é','a',1])",
        forms: "«set(<Q>)¦set([<K>, <K>])»
            (<E> «|¦&¦^¦-» <E>)
            <E>.«union¦intersection¦difference¦symmetric_difference»(«<Q>¦<E>¦[1, 4, 1, 4, 4]»)",
    },
    Kind {
        letter: 'R',
        atoms: "range(0) range(5) range(1,10,3) range(9,-9,-2) range(2147483646,2147483650) \
            range(-2147483648,2147483647,1073741824)",
        forms: "«range(<N>)¦range(<N>, <N>, <N>)»
            <R>[«<P>¦»:«<P>¦»«¦:<N>»]",
    },
    Kind {
        letter: 'Y',
        atoms: r"b'' b'a' b'abc' b'\xff\0' b'é' b'\u00e9\377' b'\xe6\x97' rb'\n'",
        forms: "«bytes(<S>)¦bytes([<N>, 255])¦<Y>[<N>]¦<Y>[<P>:<P>:<P>]¦(<Y> * <N>)¦(<Y> + <Y>)»",
    },
    // Statements, with `;` for a new line. They may end in a block.
    Kind {
        letter: 'X',
        atoms: "",
        forms: "result = <A>
            result = «<I>¦<F>¦<S>¦<B>¦<L>»
            result = «<I>¦<F>¦<S>¦<B>¦<L>»
            result = <B>
            result = <S>
            result = <I>;result «+¦-¦*¦/¦//¦%¦&¦|¦^»= «<I>¦<I>¦<F>»
            result = {'k': [<I>]};result['k'][-1] «+¦-¦*¦/¦//¦%¦<<¦>>»= «<N>¦31¦<N>»
            result = ['%s' + <S>];result[0] «%= <A>¦+= <S>¦*= <N>»
            a = <L>;result = [a, a];«a¦result[0]» «+= <Q>¦*= <N>¦+= a»
            a = «<D>¦<E>»;result = [a];a |= «<D>¦<E>»;result.append(a)
            a = <L> + [1];result = a.«append(<A>)¦extend(<Q>)¦insert(<I>, 9)¦pop(<N>)¦pop()¦remove(1.0)¦clear()», a
            a = <D>;result = a.«pop(<K>, 0)¦pop('a')¦popitem()¦setdefault(<K>)¦update(<D>, z=1)¦update(a)¦clear()», a
            a = <E>;result = a.«add(<K>)¦discard(<K>)¦remove(1)¦pop()¦clear()», a
            a = <D>;a[<K>, <K>] = 1;a[<K>] = 2;result = a, a[«1, 2¦a.keys()[-1]»]
            «a, b¦[a, b]¦(a, (b,))» = «<Q>¦<A>, <A>¦1, [2]»;result = b, a
            result = [];for a in «<Q>¦<A>, <A>¦<A>»:;  if not a: «continue¦break¦pass»;  result.append(a)
            a = «<I>¦<N>»;b = «float(a)¦a + 0¦int(str(a))»;result = {a: 1}.get(b), (b,) in set([(a,)]), a == b, [a] < [b]
            a = <Q>;result = 0;for b in a:;  «a += [1]¦a.clear()¦result += 1»;  if b: break;  result -= 1;  if result: break
            a, result = <N>, <A>;while a > 0:;  a -= 1;  result «+= result¦= [result]¦*= 2»
            a, result = <S> * 99, [];for b in <W> * 2:;  c = a;  a «+= b¦= a + b + a[-2:]¦+= <A>»;  result.append((len(a), hash(c), not a, b in a, a == 'x'))",
    },
];

pub struct Generator(Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    /// Statements that assign `result`, at the top level or by way of a function.
    pub fn case(&mut self) -> String {
        let depth = self.0.usize(2..5);
        let statements = self.kind('X', depth);
        match self.0.bool() {
            true => statements.replace(';', "\n"),
            false => {
                let body = statements.replace(';', "\n  ");
                format!("def case():\n  {body}\n  return result\nresult = case()")
            }
        }
    }

    fn kind(&mut self, letter: char, depth: usize) -> String {
        // Now and then an operation gets a type that it does not take. A sequence repeated a vast
        // number of times would only test memory, so counts stay small.
        let is_stray = !"XNQ".contains(letter) && self.0.u8(..100) == 0;
        let letter = match letter {
            _ if is_stray => self.0.choice(['F', 'B', 'D', 'E']).unwrap(),
            'A' if self.0.u8(..20) == 0 => return "None".into(),
            'A' => self.0.choice(ANY.bytes()).unwrap().into(),
            _ => letter,
        };
        let kind = KINDS.iter().find(|kind| kind.letter == letter).unwrap();
        let atoms: Vec<_> = kind.atoms.split_whitespace().collect();
        let forms: Vec<_> = kind.forms.lines().map(str::trim_start).collect();
        if !atoms.is_empty() && (forms.is_empty() || self.0.usize(..=depth) == 0) {
            return self.0.choice(atoms).unwrap().into();
        }
        let form = self.0.choice(forms).unwrap();
        self.expand(form, depth.saturating_sub(1))
    }

    fn expand(&mut self, form: &str, depth: usize) -> String {
        let (mut out, mut rest) = (String::new(), form);
        while let Some(c) = rest.chars().next() {
            rest = if let [b'<', letter @ b'A'..=b'Z', b'>', ..] = rest.as_bytes() {
                out += &self.kind(char::from(*letter), depth);
                &rest[3..]
            } else if let Some(choices) = rest.strip_prefix('«') {
                let (choices, after) = choices.split_once('»').unwrap();
                let choice = self.0.choice(choices.split('¦').collect::<Vec<_>>()).unwrap();
                out += &self.expand(choice, depth);
                after
            } else {
                out.push(c);
                &rest[c.len_utf8()..]
            };
        }
        out
    }
}
