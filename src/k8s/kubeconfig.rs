//! Reading the kubeconfig, and telling from it what kind of cluster it leads to.

use std::{
    env,
    io::Write,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use kube::config::{AuthInfo, Kubeconfig as File};
use serde_json::json;

use super::{checkouts::Tenant, manifest::text, oidc};
use crate::{
    model::{KubeContext, Product},
    support::{
        checkout::Checkout,
        proxy::{self, Proxies},
    },
};

const SHELL_FILE: &str = "kilter-isolated-kubeconfig.json";

#[derive(Debug, thiserror::Error)]
#[error("the kubeconfig has no context named {name:?} (it has: {known})")]
struct NoSuchContext {
    name: String,
    known: String,
}

/// The user's kubeconfig as it was at the start, on one context.
#[derive(Clone)]
pub struct Kubeconfig {
    merged: Arc<File>,
    pub tenant: Tenant,
}

impl Kubeconfig {
    /// `None` if there is no kubeconfig or no current context. It connects to nothing.
    pub fn load(context: Option<&str>, namespace: Option<&str>) -> Result<Option<Self>> {
        let home = env::home_dir().unwrap_or_default();
        Self::read(&usual_paths(&home), &home, context, namespace)
    }

    /// A context that was once found in these files. `None` if neither they nor the usual ones have it.
    pub fn find_again(paths: &[PathBuf], context: &str) -> Result<Option<Self>> {
        let home = env::home_dir().unwrap_or_default();
        match Self::read(&[paths, &usual_paths(&home)].concat(), &home, Some(context), None) {
            Err(error) if error.is::<NoSuchContext>() => Ok(None),
            read => read,
        }
    }

    pub fn for_checkout(mut self, checkout: Arc<Checkout>) -> Self {
        self.tenant.checkout = checkout;
        self
    }

    /// The `KUBECONFIG` that leads a shell to a running isolated checkout's namespace. It puts one
    /// file before the user's own, which has no credentials, and outlasts a restart of kilter.
    pub fn for_shell(&self) -> Result<Option<String>> {
        let Tenant { checkout, context, kubeconfigs, .. } = &self.tenant;
        let Some(record) = checkout.record().filter(|_| checkout.runs) else { return Ok(None) };
        let own = self.merged.contexts.iter().filter(|it| it.name == context.name).collect_vec();
        let file = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": context.name, "contexts": own,
        });
        let first = record.write_file(SHELL_FILE, file.to_string().as_bytes())?;
        Ok(Some(env::join_paths([&first].into_iter().chain(kubeconfigs))?.to_string_lossy().into()))
    }

    /// This process's `KUBECONFIG` without what [`Self::for_shell`] has put into it, if it has that.
    pub fn before_shell() -> Option<String> {
        env::var("KUBECONFIG").ok().filter(|list| list.contains(SHELL_FILE))?;
        env::join_paths(usual_paths(Path::new(""))).ok()?.into_string().ok()
    }

    fn read(
        paths: &[PathBuf],
        home: &Path,
        context: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Option<Self>> {
        let mut merged = File::default();
        // The file that each of `merged.contexts` came from.
        let mut origins = Vec::new();
        for path in paths.iter().filter(|path| path.exists()) {
            let path = path::absolute(path)?;
            merged = read_file(&path)
                .and_then(|mut file| {
                    file.current_context.take_if(|name| name.is_empty());
                    oidc::delegate(&mut file, &path);
                    Ok(merged.merge(file)?)
                })
                .with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
            origins.resize(merged.contexts.len(), path);
        }

        let chosen = context.filter(|name| !name.is_empty());
        let name = chosen.or(merged.current_context.as_deref()).unwrap_or_default().to_owned();
        let Some(index) = merged.contexts.iter().position(|context| context.name == name) else {
            if chosen.is_some() {
                let known = merged.contexts.iter().map(|context| &context.name).join(", ");
                bail!(NoSuchContext { name, known });
            }
            return Ok(None);
        };
        merged.current_context = Some(name.clone());
        let entry = merged.contexts[index].context.get_or_insert_default();
        if let Some(namespace) = namespace.filter(|namespace| !namespace.is_empty()) {
            entry.namespace = Some(namespace.to_owned());
        }
        let (cluster, namespace) = (entry.cluster.clone(), entry.namespace.clone());
        let authority =
            cluster_named(&merged, &cluster).and_then(|it| it.certificate_authority.as_deref());
        let product = product_by_name(&cluster)
            .unwrap_or_else(|| product_by_files(&origins[index], authority.map(Path::new), home));
        let context =
            KubeContext { name, namespace: namespace.unwrap_or_default(), cluster, product };
        let server = cluster_named(&merged, &context.cluster).and_then(|it| it.server.clone());
        let paths = paths.iter().flat_map(path::absolute).collect();
        let tenant = Tenant::new(context, server.unwrap_or_default(), paths);
        Ok(Some(Self { merged: Arc::new(merged), tenant }))
    }

    pub fn context(&self) -> KubeContext {
        self.tenant.context.clone()
    }

    /// Writes a copy for child processes, readable by this user alone.
    pub fn write_to(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            file.write_all(&serde_json::to_vec_pretty(&*self.merged)?)?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub(super) fn client_config(&self) -> Result<kube::Config> {
        let mut file = File::clone(&self.merged);
        // This stand-in keeps kube from reading the proxy variables, which it does unlike kubectl.
        let clusters = file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
        clusters.for_each(|cluster| cluster.proxy_url = Some("unused".into()));
        let mut config = kube::Config::try_from(file)?;
        config.default_namespace = self.tenant.context.default_namespace().to_owned();

        let cluster = cluster_named(&self.merged, &self.tenant.context.cluster);
        let own_proxy = cluster.and_then(|it| it.proxy_url.clone()).filter(|url| !url.is_empty());
        let proxy = match &own_proxy {
            Some(url) => Some(proxy::parse(url).context("its proxy-url is no URL")?),
            None => Proxies::from_env().of(&config.cluster_url.to_string().parse()?),
        };
        config.proxy_url = proxy.map(|url| url.as_str().parse()).transpose()?;

        let user = &mut config.auth_info;
        if has_own_credentials(user) {
            user.exec = None;
        }
        if let Some(told) = user.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
            told.proxy_url = own_proxy;
        }
        Ok(config)
    }
}

/// What `kilter env` has put first is left out, so that one checkout's shell never misleads another's kilter.
fn usual_paths(home: &Path) -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).filter(|path| !path.ends_with(SHELL_FILE)).collect(),
        None => vec![home.join(".kube/config")],
    }
}

pub(super) fn read_file(path: &Path) -> Result<File> {
    // After its first line, the parser's message quotes the file, tokens and keys included.
    File::read_from(path)
        .map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))
}

fn cluster_named<'a>(file: &'a File, name: &str) -> Option<&'a kube::config::Cluster> {
    file.clusters.iter().find(|named| named.name == name)?.cluster.as_ref()
}

/// `kubectl` does not run the plugin of a user who has any of these.
fn has_own_credentials(user: &AuthInfo) -> bool {
    let user = json!(user);
    ["/token", "/tokenFile", "/username", "/client-certificate", "/client-certificate-data"]
        .iter()
        .any(|key| !text(&user, key).is_empty())
}

fn product_by_name(cluster: &str) -> Option<Product> {
    const PREFIXES: [(&str, Product); 12] = [
        ("minikube", Product::Minikube),
        ("docker-desktop", Product::DockerDesktop),
        ("docker-for-desktop-cluster", Product::DockerDesktop),
        ("gke", Product::Other),
        ("arn:aws:eks:", Product::Other),
        ("kind-", Product::Kind),
        ("k3d-", Product::K3d),
        ("microk8s", Product::Microk8s),
        ("api-crc-testing", Product::Crc),
        ("krucible-", Product::Krucible),
        ("rancher-desktop", Product::RancherDesktop),
        ("colima", Product::Colima),
    ];
    match cluster {
        "kind" => Some(Product::Kind),
        "orbstack" => Some(Product::Orbstack),
        _ if cluster.ends_with(".eksctl.io") => Some(Product::Other),
        _ => PREFIXES.iter().find(|(prefix, _)| cluster.starts_with(prefix)).map(|found| found.1),
    }
}

fn product_by_files(kubeconfig: &Path, authority: Option<&Path>, home: &Path) -> Product {
    if kubeconfig.starts_with(home.join(".config/k3d")) {
        Product::K3d
    } else if authority.is_some_and(|file| file.starts_with(home.join(".minikube"))) {
        Product::Minikube
    } else if kubeconfig
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .starts_with("kind-config-")
    {
        Product::Kind
    } else {
        Product::Other
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    fn write(home: &Path, file: &str, cluster: &str, authority: &str) -> PathBuf {
        let path = home.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = format!(
            "current-context: on-{cluster}\n\
             contexts: [{{name: on-{cluster}, context: {{cluster: {cluster}}}}}]\n\
             clusters: [{{name: {cluster}, cluster: {{certificate-authority: {authority}}}}}]\n"
        );
        fs::write(&path, text).unwrap();
        path
    }

    #[test]
    fn the_product_goes_by_the_clusters_name_and_then_by_its_files() {
        let home = tempfile::tempdir().unwrap();
        for (file, cluster, authority, product) in [
            ("config", "kind-dev", "ca", Product::Kind),
            ("config", "kindergarten", "ca", Product::Other),
            ("config", "kind-prod.eu-west-1.eksctl.io", "ca", Product::Other),
            ("config", "default", "ca", Product::Other),
            ("config", "profile", ".minikube/ca.crt", Product::Minikube),
            (".config/k3d/config", "default", "ca", Product::K3d),
            ("kind-config-old", "old", "ca", Product::Kind),
            ("kind-config-old", "gke_shop_europe", "ca", Product::Other),
        ] {
            let path = write(home.path(), file, cluster, authority);
            let loaded = Kubeconfig::read(&[path], home.path(), None, None).unwrap().unwrap();
            assert_eq!(loaded.context().product, product, "{cluster} in {file}");
        }
    }

    #[test]
    fn the_copy_for_children_is_private_and_keeps_the_chosen_context() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        let paths = [home.join("absent"), write(home, "a", "a", "ca"), write(home, "b", "b", "ca")];
        let loaded = Kubeconfig::read(&paths, home, Some("on-b"), Some("team")).unwrap().unwrap();
        let copy = home.join("copy");
        loaded.write_to(&copy).unwrap();
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let context = Kubeconfig::read(&[copy], home, None, None).unwrap().unwrap().context();
        assert_eq!((&*context.name, &*context.namespace), ("on-b", "team"));
    }

    #[test]
    fn no_kubeconfig_is_fine_but_an_unknown_context_is_not() {
        let home = tempfile::tempdir().unwrap();
        assert!(Kubeconfig::read(&[], home.path(), None, None).unwrap().is_none());
        let paths = [write(home.path(), "a", "a", "ca")];
        let error = Kubeconfig::read(&paths, home.path(), Some("typo"), None).err().unwrap();
        assert!(error.to_string().contains("no context named \"typo\" (it has: on-a)"), "{error}");
    }
}
