use base64::prelude::*;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{settle::sha256, *};
use crate::model::ObjectId;

/// Renders a chart twice, and returns its objects as they would be applied over `live`.
fn deploy(render: impl FnMut() -> Vec<Value>, live: &[Value]) -> Vec<Value> {
    deploy_edited(render, |_| {}, live)
}

/// `edit` is what the Tiltfile does to the rendered objects.
fn deploy_edited(
    mut render: impl FnMut() -> Vec<Value>,
    edit: impl Fn(&mut [Value]),
    live: &[Value],
) -> Vec<Value> {
    let (mut objects, again) = (render(), render());
    let differences =
        objects.iter().zip(&again).flat_map(|(a, b)| differences(a, b, &Value::Null)).collect();
    edit(&mut objects);
    let id = |object: &Value| ObjectId {
        kind: object["kind"].as_str().unwrap().into(),
        name: object["metadata"]["name"].as_str().unwrap().into(),
        ..ObjectId::default()
    };
    let ids: Vec<_> = objects.iter().map(id).collect();
    let found = find(&[differences], &Vec::from_iter(ids.iter().zip(&objects)));
    let Some(generated) = found.into_iter().flatten().next() else { return objects };
    let live = generated.holders.iter().map(|holder| live.iter().find(|it| id(it) == holder.id));
    let live: Vec<_> = live.map(|it| it.cloned().unwrap_or_default()).collect();
    let settled = Settled::new(generated, &live);
    ids.iter().zip(&mut objects).for_each(|(id, object)| settled.fill(id, object));
    objects
}

fn config(name: &str, text: &str) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
}

fn text(object: &Value) -> &str {
    object["data"]["text"].as_str().unwrap()
}

/// As Helm's `randAlphaNum`, `randBytes`, `uuidv4` and `randNumeric`.
fn generate(random: &mut fastrand::Rng, generator: usize) -> String {
    let mut hex = |count| String::from_iter((0..count).map(|_| random.digit(16)));
    match generator {
        0 => format!("{}-{}-4{}-a{}-{}", hex(8), hex(4), hex(3), hex(3), hex(12)),
        1 => BASE64_STANDARD.encode(random.u128(..).to_le_bytes()),
        2 => (0..10).map(|_| random.digit(10)).collect(),
        _ => (0..12).map(|_| random.alphanumeric()).collect(),
    }
}

/// `$A` and `$B` stand for generated values. Returns the text that is applied for `after`, once
/// `before` has been, and the text that it should be.
fn edit(before: &str, after: &str, generator: usize, seed: u64) -> (String, String) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut pair = || [(); 2].map(|()| generate(&mut random, generator));
    let fill = |template: &str, [a, b]: &[String; 2]| template.replace("$A", a).replace("$B", b);
    let first = pair();
    let live = [config("c", &fill(before, &first))];
    let applied = deploy(|| vec![config("c", &fill(after, &pair()))], &live);
    (text(&applied[0]).into(), fill(after, &first))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

    #[test]
    fn an_edit_lands_and_the_values_around_it_stay(generator in 0..4usize, seed: u64) {
        for (before, after) in [
            ("$A", "$A"),
            ("- $A\n- $B\n", "- $A\n- $B\n"),
            ("postgres://app:$A@db:5432/shop", "postgres://admin:$A@database/shop?ssl=1"),
            ("key=$A;host=é;salt=$B", "key=$A;host=elsewhere;salt=$B"),
            ("key: $A\nsalt: $B\n", "salt: $B\nlevel: debug\nkey: $A\n"),
            ("key: $A # old\n", "key: $A\n"),
        ] {
            let (applied, expected) = edit(before, after, generator, seed);
            prop_assert_eq!(applied, expected);
        }
    }

    #[test]
    fn any_two_renders_are_split_without_loss(a in "[ab1é界+/= \n-]{0,12}", b in "[ab1é界+/= \n-]{0,12}", live in ".{0,12}") {
        let apply = |live: &[Value]| {
            let mut renders = [&a, &b].into_iter();
            deploy(|| vec![config("c", renders.next().unwrap())], live).remove(0)
        };
        let first = apply(&[]);
        prop_assert_eq!(text(&first), &a);
        prop_assert_eq!(&apply(std::slice::from_ref(&first)), &first);
        apply(&[config("c", &live)]);
    }
}

#[test]
fn a_new_value_does_not_take_an_old_ones_text() {
    let (applied, old) = edit("key: $A\n", "salt: $B\nkey: $A\n", 3, 1);
    let [salt, key] = [0, 1].map(|line| applied.lines().nth(line).unwrap());
    assert_eq!(Some(key), old.lines().nth(1));
    assert_ne!(salt["salt: ".len()..], key["key: ".len()..]);
}

#[test]
fn a_value_that_moves_into_a_path_stays() {
    let (applied, expected) = edit("$A", "https://host/$A/hook", 3, 1);
    assert_eq!(applied, expected);
}

#[test]
fn a_live_value_of_any_length_is_kept() {
    for template in ["$A", "redis://:$A@cache"] {
        let by_hand = template.replace("$A", "correct-horse-battery");
        assert_eq!(edit(&by_hand, template, 3, 1).0, by_hand);
    }
}

#[test]
fn what_is_made_from_a_password_matches_it_whichever_object_is_missing() {
    let mut random = fastrand::Rng::with_seed(1);
    let made_from = |password: &str| {
        let login = BASE64_STANDARD.encode(format!("admin:{password}"));
        [password.into(), format!("x{password}y"), sha256(password), format!("Basic {login}")]
    };
    let mut render = || {
        let password = generate(&mut random, 3);
        let hash = bcrypt::hash_with_salt(&password, 4, random.u128(..).to_le_bytes()).unwrap();
        let texts = made_from(&password).into_iter().chain([format!("admin:{hash}")]);
        Vec::from_iter(texts.enumerate().map(|(name, text)| config(&name.to_string(), &text)))
    };
    let first = deploy(&mut render, &[]);
    assert_eq!(deploy(&mut render, &first), first);
    for (standing, is_kept) in [(0..1, true), (1..5, true), (3..5, true), (2..3, false)] {
        let applied = deploy(&mut render, &first[standing]);
        let password = text(&applied[0]);
        assert_eq!(password == text(&first[0]), is_kept);
        assert_eq!(Vec::from_iter(applied[..4].iter().map(text)), made_from(password));
        assert!(bcrypt::verify(password, &text(&applied[4])["admin:".len()..]).unwrap());
    }
}

#[test]
fn the_hash_of_a_password_that_the_user_chose_follows_its_edits() {
    let hashing = |password: &'static str| {
        let mut salts = 0..;
        move || {
            let hash = bcrypt::hash_with_salt(password, 4, [salts.next().unwrap(); 16]).unwrap();
            vec![config("c", &hash.to_string())]
        }
    };
    let applied = deploy(hashing("new"), &deploy(hashing("old"), &[]));
    assert!(bcrypt::verify("new", text(&applied[0])).unwrap());
}

#[test]
fn a_generated_name_is_never_kept_by_those_who_refer_to_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut render = || {
        let name = format!("job-{}", generate(&mut random, 3));
        vec![config(&name, ""), config("reader", &name)]
    };
    let first = deploy(&mut render, &[]);
    let second = deploy(&mut render, &first);
    assert_eq!(second[0]["metadata"]["name"], text(&second[1]));
}

#[test]
fn a_pod_template_that_asks_for_a_rollout_gets_one() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut render = || {
        let template = json!({"metadata": {"annotations": {"rollme": generate(&mut random, 3)}}});
        vec![
            json!({"kind": "Deployment", "metadata": {"name": "d"}, "spec": {"template": template}}),
        ]
    };
    let first = deploy(&mut render, &[]);
    assert_ne!(deploy(&mut render, &first), first);
}

#[test]
fn a_password_among_arguments_stays_when_others_come_before_it() {
    for words in ["--requirepass $A --appendonly yes", "--password=$A --verbose"] {
        let mut random = fastrand::Rng::with_seed(1);
        let pod = |args: String| {
            let args = Vec::from_iter(args.split(' '));
            vec![json!({"kind": "Pod", "metadata": {"name": "p"}, "args": args})]
        };
        let (live, edited) = (generate(&mut random, 3), format!("--maxmemory 1gb {words}"));
        let render = || pod(edited.replace("$A", &generate(&mut random, 3)));
        let applied = deploy(render, &pod(words.replace("$A", &live)));
        assert_eq!(applied, pod(edited.replace("$A", &live)));
    }
}

#[test]
fn a_password_stays_with_its_user_when_the_list_of_users_changes() {
    let (applied, old) =
        edit("bobby $B\nalice $A\ncarol none\n", "alice $A\ndavid $B\ncarol none\n", 3, 1);
    assert_eq!(applied.lines().next(), old.lines().next());
}

#[test]
fn a_field_that_the_tiltfile_edits_keeps_its_password() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut render = || {
        let password = generate(&mut random, 3);
        vec![config("url", &format!("app:{password}@HOST")), config("password", &password)]
    };
    let edit = |objects: &mut [Value]| {
        objects[0] = config("url", &text(&objects[0]).replace("HOST", "db"))
    };
    let first = deploy_edited(&mut render, edit, &[]);
    assert_eq!(text(&first[0]), format!("app:{}@db", text(&first[1])));
    assert_eq!(deploy_edited(&mut render, edit, &first), first);
}

#[test]
fn an_edit_inside_an_encoded_login_lands() {
    let mut random = fastrand::Rng::with_seed(1);
    let login = |user, password: &str| {
        vec![config("c", &BASE64_STANDARD.encode(format!("{user}:{password}")))]
    };
    let live = generate(&mut random, 3);
    let applied = deploy(|| login("root", &generate(&mut random, 3)), &login("admin", &live));
    assert_eq!(applied, login("root", &live));
}

#[test]
fn a_generated_number_stays_a_number() {
    let mut ports = [31007, 32, 30500, 30999].into_iter();
    let mut render =
        || vec![json!({"kind": "Service", "metadata": {"name": "s"}, "port": ports.next()})];
    let first = deploy(&mut render, &[]);
    assert_eq!(deploy(&mut render, &first)[0]["port"], 31007);
}

#[test]
fn a_generator_is_edited_only_if_one_goes_and_another_comes() {
    let id = ObjectId { kind: "ConfigMap".into(), name: "c".into(), ..ObjectId::default() };
    let chart = |pinned: &str| {
        let [first, second, pinned] = ["abcdefgh", "ijklmnop", pinned].map(|it| config("c", it));
        find(&[differences(&first, &second, &pinned)], &[(&id, &first)]).remove(0).unwrap()
    };
    let mut live = config("c", "");
    Settled::new(chart("a: kltr8, b: kltr8"), &[]).fill(&id, &mut live);
    for (pinned, is_edited) in [
        ("b=kltr8 a=kltr8", false),
        ("a: kltr8", false),
        ("a: kltr8, b: kltr8, c: kltr9", false),
        ("a: kltr8, b: kltr9", true),
        ("a: xkltr8, b: kltr8", true),
    ] {
        assert_eq!(chart(pinned).edited_field(&id, &live).is_some(), is_edited, "{pinned}");
    }
}
