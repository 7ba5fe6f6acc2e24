//! Writes a `custom_build` for each image that seems to be the project's own, and has no Dockerfile.

use std::path::Path;

use itertools::Itertools;

use super::{
    names::{Likeness, is_among, is_unreleased, last_part},
    survey::{Survey, folder, name, read},
    text::{self, call, list, paragraphs, quote, section, suggestions},
};
use crate::formats::reference::Reference;

const BUILD_FILES: &str = "build.gradle build.gradle.kts pom.xml";

pub fn write(survey: &Survey, images: Vec<Reference>) -> String {
    let is_spring = |file: &&Path| read(file).is_some_and(|it| it.contains("springframework.boot"));
    let projects = survey.named(|name| is_among(name, BUILD_FILES)).filter(is_spring).collect_vec();
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for image in images {
        let likeness = |file: &&Path| Likeness::of(name(folder(file)), last_part(&image));
        let project = projects.iter().copied().max_by_key(likeness);
        if let Some(file) = project.filter(|file| likeness(file) >= Some(Likeness::Nearly)) {
            known.push(spring_boot(&image, file, survey));
        } else if is_unreleased(&image) && !image.name().contains('/') {
            // With no account, it could only be pulled if it were an official image.
            let args = [quote(&image.name()), quote("COMMAND $EXPECTED_REF"), "deps=['.']".into()];
            unknown.push(call("custom_build", &args));
        }
    }
    paragraphs([
        section("# Spring Boot builds these images itself, with no Dockerfile.", known),
        suggestions(
            "No Dockerfile fits these images. If one is yours, say what builds it:",
            unknown,
        ),
    ])
}

fn spring_boot(image: &Reference, build_file: &Path, survey: &Survey) -> String {
    let (dir, root) = (folder(build_file), &survey.root);
    let (wrapper, tool, task) = match name(build_file) {
        "pom.xml" => ("mvnw", "mvn", "spring-boot:build-image -Dspring-boot.build-image.imageName"),
        _ => ("gradlew", "gradle", "bootBuildImage --imageName"),
    };
    let tool = if survey.has(&dir.join(wrapper)) { format!("./{wrapper}") } else { tool.into() };
    let deps = [text::path(build_file, root), text::path(&dir.join("src"), root)];
    let mut args = vec![
        quote(&image.name()),
        quote(&format!("{tool} {task}=$EXPECTED_REF")),
        format!("deps={}", list(&deps)),
    ];
    args.extend((dir != root).then(|| format!("dir={}", text::path(dir, root))));
    call("custom_build", &args)
}
