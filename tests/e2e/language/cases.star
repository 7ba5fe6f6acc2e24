result = 4 << 30, '%d' % (8*1024*1024*1024/2), dict(assert=1)

result = []
for n in 'a', 'b': result.append(n)
for n in lambda a, b=1: a, lambda: 2: result.append(type(n))
for a, b in (1, 2), [3, 4]:
  result.append(a if a in (1, 2) else b), result.append(0)

d = {('a', 'b'): 1, (1, 2, 3): [2]}
d['a', 'b'] += 1; d[1, 2, 3][0] <<= 31
d[b'a', (lambda a, b: b)(1, 2)] = d[1, 2, 3]
result = d, d['a', 'b']

for n in 1,: result = n

result = {(1,): 2}[1,]

result = [n for n in 1, 2]

while 0, 0: result = 1; break

result = 1
result == 1, result <= 2
if result: result, 2

def f(assert, é=2, **named): return assert, é, named
result = f(assert=1), f(**{'assert': 1, 'é': 3, 'ü': 4}), f(0, _ü=1, kilter__add=2), (lambda **k: k)(assert=1)

assert = struct(assert=1, größe=2, assert__=3)
result = assert, assert.assert, assert.größe, getattr(assert, 'assert'), dir(assert), '{assert}'.format(assert=1)

def größe(): pass
kilter__add, __percent = 1, 2
result = größe, kilter__add + __percent, '%s' % 1

os.environ['KILTER_A'] = 'b'
def names(mapping, **named): return [k for k in sorted(dict(mapping)) + sorted(named) if k == 'KILTER_A']
e = os.environ
d = {}
d.update(e)
e.update(e)
result = names(e, **e), names([e][0], **(e or {})), d['KILTER_A'], '%(KILTER_A)s' % e, '{KILTER_A}'.format(**e), 'x' % e

e = os.environ
e.update([('KILTER_A', 'a')], KILTER_B='b')
e['KILTER_A'] += 'c'
result = e.get(1), e.pop(1, 2), 1 in e, e.setdefault('KILTER_A'), e.pop('KILTER_B'), e == dict(e), len(e) == len(e.items()), e.get, dir(e)

os.environ.clear()
result = bool(os.environ), os.environ, dict(os.environ)

result = os.environ | {}

result = 00, 000.00, 1e00, 1.if 1 else 2, 0X1F, 1if 1 else 2

result = 09

result = 1e999

result = br'a'

result = '\200'

result = '\x80'

result = b'\400'

result = 1, b'a', rb'\'', b'''é
'''

result = [os, os.path, module('m'), os.getcwd, len, [].append, ''.join, lambda: 1, {}.get, b''.elems, print]

result = [type(x) for x in (len, [].append, lambda: 1, ''.elems(), b''.elems(), range(1), dict, set())]

result = link('http://a', 'b'), type(link('http://a')), link('http://a').url

a, b = range(2)
(c, d), (e, f), (g,) = 'aé'.codepoints(), 'é'.elems(), b'a'.elems()
result = a, b, c, d, e, f, g, [x for x, y in [range(2), set([3, 4]), {5: 0, 6: 0}]]

result = len('a'.codepoints())

result = b'a' + (b'b' + b'c')

result = b'a' + b'b' + b'c'

a = b'a'
result = a + b'b'

a, d = [], {}
a.append((a, d))
d[1] = d
result = a, d

result = int(x='11', base=2), sorted(iterable=[2, 1]), dict(iterable=1, pairs=2)

result = int()

result = 'a'.split(sep='a')

result = enumerate([1], start=1)

result = sorted([], key=None)

result = {}.pop(1, default=2)

result = set().update([1])

result = list[int]

result = [c for c in '']

result = [] in {}, {len: 1, str: 2}[str], len == len, [].pop == [].pop

result = [] in set()

result = struct(a=(1 << 53) + 1) == struct(a=float(1 << 53)), struct(a=1) == struct(a=1.0)

result = len(range(1 << 40)), range(1 << 40)[-1], range(1 << 40, 0, -3)[:2], (1 << 35) in range(1 << 40)

result = []
def note(x):
  result.append(x)
  return x
d = {1: 1}
note(d)[note(1)] = note(2)
note(d)[note(1)] += note(3)
note(d)[note(1)] *= note(4)
note(5) in note([6]), note(7) not in note([8]), {note(9): note(10)}, note('abc')[note(0):note(1):note(2)]
note(dict)(note([]), a=note(11), *note([]), **note({}))
note(12) if note(13) else note(14)

result = []
for i in range(2):
  result.append(str(i))
  str = None

def early(): return blob
result = early()
blob = 1

for i in range(2):
  if i: result = later
  later = 1

for i in range(3):
  if i: result += 'b'; result *= 2
  else: result = 'a'

result = {(1, -2): 1}[1.0, -2.0], {1 << 30: 2}[float(1 << 30)], {(-1 << 31,): 3}[(float(-1 << 31),)], {float('nan'): 4}[-float('nan')]

result = str([sync('/a', '/b'), fall_back_on(['/a', '/b']), run('é', trigger=['a', 'b'])])

len = [len(x) for x in ['a']]
result = len

str, __file__ = [x for x in str(12).elems()], __file__[-8:]
result = str, __file__

def len(x): return type(x)
s = 'a' * 300
for i in range(3): s += 'b'
result = len(s)

def build():
  s, all = 'a' * 300, []
  for i in range(3):
    s += str(i)
    all.append(lambda: s[-3:])
    s = s + s[-1] + '.' + s[-2]
  s *= 2
  s %= ()
  return [f() for f in all], s, s and 1, type(s)
result = build()

a = [1]
for i in range(2): a = a + a + [a.pop()]
result = a

result = [f() for f in [lambda: x for x in range(3)]], [x for x in [[1, 2]] for x in x]

if 0: pass
elif 0: pass
else:
	if 0: pass
	else: result = 1
	result += 1

result = 1 < 2 < 3

result = {1: 1, 1.0: 2}

result = -1 * -2 - -3, not 1 == 2, 1 | 2 ^ 3 & 4 << 1 + 2 * 3, (1 if 0 else 2) if 1 else 3, 1 .real if 0 else 2

result = ['añadir'[:2].lower(), [c.upper() for c in 'é'.elems()]]

result = [blob('a') == blob('a'), blob('a') == local('printf a', quiet=True), encode_yaml(1) == blob('1\n')]
