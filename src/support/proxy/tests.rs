use super::*;

fn proxies(vars: &[(&str, &str)]) -> Proxies {
    Proxies::from_vars(|name| Some(vars.iter().find(|(key, _)| *key == name)?.1.into()))
}

fn proxy_of(url: &str, vars: &[(&str, &str)]) -> String {
    proxies(vars).of(&url.parse().unwrap()).map(String::from).unwrap_or_default()
}

#[test]
fn a_proxy_needs_no_scheme() {
    for (written, read) in [
        ("proxy:3128", "http://proxy:3128/"),
        ("proxy", "http://proxy/"),
        ("10.0.0.1:3128", "http://10.0.0.1:3128/"),
        ("me:p@ss@proxy:3128", "http://me:p%40ss@proxy:3128/"),
        ("https://proxy", "https://proxy/"),
        ("socks5://proxy", "socks5://proxy:1080"),
        ("no such proxy", ""),
        ("", ""),
    ] {
        assert_eq!(proxy_of("https://a.test", &[("HTTPS_PROXY", written)]), read, "{written}");
    }
}

#[test]
fn each_scheme_has_its_own_variable_and_upper_case_wins() {
    let vars =
        [("HTTPS_PROXY", "a"), ("https_proxy", "b"), ("HTTP_PROXY", ""), ("http_proxy", "c")];
    assert_eq!(proxy_of("https://a.test", &vars), "http://a/");
    assert_eq!(proxy_of("http://a.test", &vars), "http://c/");
    assert_eq!(proxy_of("https://a.test", &[("HTTP_PROXY", "a"), ("ALL_PROXY", "b")]), "");
}

#[test]
fn no_proxy_takes_names_addresses_networks_and_ports() {
    for (no_proxy, direct, proxied) in [
        ("", "localhost:1 127.0.0.9 [::1] [::ffff:127.0.0.1]", "a.test 10.0.0.1 notlocalhost"),
        ("*", "a.test 10.0.0.1 [fd00::1]", ""),
        (" A.Test ,, b.test", "a.test x.a.test A.TEST:1 b.test", "xa.test a.test.x test"),
        (".a.test", "x.a.test", "a.test"),
        ("*.a.test", "x.y.a.test", "a.test"),
        ("a.test:443,b.test:6443", "a.test x.b.test:6443", "a.test:6443 b.test"),
        ("10.0.0.1,10.0.0.2:6443", "10.0.0.1:1 10.0.0.2:6443", "10.0.0.2 110.0.0.1"),
        ("10.1.2.3/16,fd00::/8", "10.1.9.9 [fd12::1]", "10.2.0.1 [fe00::1] a.test"),
        ("fd00::1,[fd00::2]:6443", "[fd00::1] [fd00::2]:6443", "[fd00::2] [fd00::3]"),
        (":443,10.0.0.0/99,0.1,10.*,a.test:x", "", "a.test 10.0.0.1"),
    ] {
        let vars = [("HTTPS_PROXY", "proxy"), ("no_proxy", no_proxy)];
        for (hosts, proxy) in [(direct, ""), (proxied, "http://proxy/")] {
            for host in hosts.split_whitespace() {
                assert_eq!(
                    proxy_of(&format!("https://{host}"), &vars),
                    proxy,
                    "{host}: {no_proxy}"
                );
            }
        }
    }
}

#[test]
fn curls_list_is_exact_for_the_one_host() {
    let proxies = proxies(&[("HTTPS_PROXY", "proxy"), ("NO_PROXY", "*.a.test,b.test:5000")]);
    let list = |url: &str| proxies.curl_exemptions(&url.parse().unwrap()).replace(LOOPBACK, "");
    assert_eq!(list("https://a.test"), ",b.test:5000");
    assert_eq!(list("https://b.test:5000"), ",.a.test,b.test:5000,b.test");
}
