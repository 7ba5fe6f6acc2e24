//! Bytes that are not UTF-8 survive, or are refused by name.

use super::*;

const LATIN_SECRET: &[u8] =
    b"apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: caf\xe9}\n";

/// Little and big endian, with and without a byte-order mark.
fn as_utf16(text: &str) -> impl Iterator<Item = Vec<u8>> {
    [format!("\u{feff}{text}"), text.into()].into_iter().flat_map(|text| {
        [u16::to_le_bytes, u16::to_be_bytes]
            .map(|order| text.encode_utf16().flat_map(order).collect())
    })
}

#[track_caller]
fn assert_refused(project: &Project, words: &str) {
    let error = project.error();
    assert!(error.contains(words) && error.contains("UTF-8"), "{words}: {error}");
}

#[test]
fn a_commands_input_and_variables_keep_their_bytes() {
    let bytes: Vec<u8> = (1..=255).chain("é\u{10fee9}".bytes()).collect();
    for call in [
        "local('cat > out', stdin=read_file('in'))",
        "local('cat > out', stdin=local('cat in'))",
        "local('cat > out', stdin=str(read_file('in')))",
        "local('cat > out', stdin='\\n'.join('{}'.format(read_file('in')).split('\\n')))",
        "local('cat > out', stdin=blob(('%s ' % read_file('in')).rstrip(' ')))",
        "os.putenv('A', read_file('in')); local(['sh', '-c', 'printf %s \"$0\" > out', os.getenv('A')])",
        "local('cat > out', stdin=blob(str(local('cat in'))))",
        "local('cat > out', stdin=read_file('none', default=str(read_file('in'))))",
        "s = str(read_file('in')); local('cat > out', stdin=s[:200] + s[200:])",
        "local('cat > out', stdin='%s' % '{}'.format(read_file('in')))",
        "local('printf %%s %s > out' % shlex.quote(str(read_file('in'))))",
        "local(['sh', '-c', 'printf %s \"$0\" > out', str(read_file('in'))])",
        "local('printf %s \"$A\" > out', env={'A': read_file('in')})",
    ] {
        let project = project(call).with_bytes("in", &bytes);
        project.plan();
        assert_eq!(fs::read(project.dir.join("out")).unwrap(), bytes, "{call}");
    }
}

#[test]
fn a_manifest_that_is_not_utf8_is_refused_by_file_and_line() {
    for function in ["k8s_yaml", "filter_yaml", "read_yaml", "read_yaml_stream", "read_json"] {
        assert_refused(
            &project(&format!("{function}('in')")).with_bytes("in", LATIN_SECRET),
            " in:4: ",
        );
    }
    for function in ["k8s_yaml", "filter_yaml", "decode_yaml", "decode_yaml_stream", "decode_json"]
    {
        for (argument, place) in
            [("read_file('in')", " in:4: "), ("local('cat in')", "`cat in`:4: ")]
        {
            assert_refused(
                &project(&format!("{function}({argument})")).with_bytes("in", LATIN_SECRET),
                place,
            );
        }
    }
    assert_refused(&project("decode_yaml('a: 1\\nb: !!binary 6Q==')"), "text:2:");
    assert_refused(
        &project("config.parse()").with_bytes("tilt_config.json", b"\xe9"),
        "tilt_config.json:1:",
    );
    for bytes in as_utf16("a: 1\n") {
        assert_refused(&project("read_yaml('in')").with_bytes("in", &bytes), " in:1: ");
        assert_refused(&project("include('in')").with_bytes("in", &bytes), " in:1: ");
        assert_refused(
            &project("docker_build('a', '.')").with_bytes("Dockerfile", bytes),
            " Dockerfile:1: ",
        );
    }
}

#[test]
fn a_string_that_is_not_utf8_is_refused_with_the_file_that_it_came_from() {
    for call in [
        "k8s_yaml(blob(s.replace('name: s', 'name: t')))",
        "decode_yaml(s)",
        "encode_yaml({'a': s})",
        "encode_json([s])",
        "docker_build('a', '.', dockerfile_contents=s)",
        "docker_build('a', '.', dockerfile_contents='', build_args={'a': s})",
        "run(s)",
    ] {
        let project = project(&format!("s = str(read_file('latin.yaml'))\n{call}"));
        assert_refused(&project.with_bytes("latin.yaml", LATIN_SECRET), "come from latin.yaml");
    }
    let failing = project("fail(str(read_file('in')))").with_bytes("in", b"caf\xe9");
    assert!(failing.error().contains("fail: caf"));
}

/// macOS has no such names.
#[test]
#[cfg(target_os = "linux")]
fn a_files_name_is_listed_as_it_is_and_refused_as_a_path() {
    let project = project(
        "[file] = listdir('dir')
local(['cp', os.path.join(os.path.dirname(file), os.path.basename(file)), 'copy'])
read_file(file)",
    );
    fs::create_dir(project.dir.join("dir")).unwrap();
    let name = crate::formats::text::to_os(&crate::formats::text::from_bytes(b"dir/caf\xe9"));
    fs::write(project.dir.join(name), "content").unwrap();
    assert_refused(&project, r"dir/caf\xE9");
    assert_eq!(fs::read(project.dir.join("copy")).unwrap(), b"content");
}

#[test]
fn a_malformed_blob_is_named_by_its_source() {
    for (call, place) in [
        ("k8s_yaml(read_file('bad.yaml'))", " bad.yaml:2:"),
        ("k8s_yaml([read_file('bad.yaml')])", " bad.yaml:2:"),
        ("filter_yaml(read_file('bad.yaml'))", " bad.yaml:2:"),
        ("decode_yaml(read_file('bad.yaml'))", " bad.yaml:2:"),
        ("decode_json(read_file('bad.yaml'))", " bad.yaml:1:"),
        ("k8s_yaml(local('cat bad.yaml'))", " the output of `cat bad.yaml`:2:"),
        ("k8s_yaml(local('cat bad.yaml', echo_off=True))", " local's output:2:"),
    ] {
        let error = project(call).with_bytes("bad.yaml", "a: 1\nb: c: d\n").error();
        assert!(error.contains(place), "{call}: {error}");
    }
}

#[test]
fn an_ignore_file_that_is_not_utf8_is_refused_and_stays_watched() {
    let build = "docker_build('a', '.')
k8s_yaml(blob('{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: a}]}}'))";
    let sync = "k8s_custom_deploy('a', 'a', 'b', ['.'], image_selector='a', live_update=[sync('.', '/a')])";
    let custom = project(&build.replace("docker_build('a', '.')", "custom_build('a', 'b', ['.'])"));
    let utf16 = as_utf16(".env").next().unwrap();
    assert_refused(
        &custom.with_bytes("Dockerfile.dockerignore", &utf16[..]),
        "Dockerfile.dockerignore:1: ",
    );
    for (tiltfile, file) in [
        (build, ".dockerignore"),
        (build, "Dockerfile.dockerignore"),
        (build, ".tiltignore"),
        (sync, ".dockerignore"),
    ] {
        let with = |bytes: &[u8]| {
            project(tiltfile).with_bytes("Dockerfile", "FROM b").with_bytes(file, bytes)
        };
        for bytes in as_utf16(".env\r\n")
            .chain(as_utf16("# a\n.env"))
            .chain([b"caf\xe9".into(), b"# a\r.env\r".into()])
        {
            let project = with(&bytes);
            assert_refused(&project, &format!("{file}:1: "));
            assert!(project.load().reads.iter().any(|read| read.path == project.dir.join(file)));
        }
        for bytes in [&b"# caf\xe9\r\n.env\r\n"[..], b"\xef\xbb\xbf.env"] {
            assert!(
                format!("{:?}", with(bytes).load()).contains(r#"patterns: [".env"]"#),
                "{file}"
            );
        }
    }
}
