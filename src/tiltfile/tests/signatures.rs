//! The table of builtins, as a load uses it.

use itertools::Itertools;

use super::*;
use crate::tiltfile::dialect;

#[test]
fn the_table_has_each_member_of_each_module_with_its_type() {
    let mut tiltfile = String::new();
    for constant in dialect::builtins().filter(|builtin| builtin.is_constant()) {
        let dialect::Builtin { name, returns, .. } = constant;
        tiltfile += &format!("if type({name}) != {returns:?}: fail({name:?})\n");
    }
    let dotted = dialect::builtins().filter_map(|builtin| builtin.name.rsplit_once('.'));
    for (module, names) in dotted.into_group_map() {
        let names = names.into_iter().chain((module == "os").then_some("path")).sorted();
        tiltfile += &format!("if dir({module}) != {:?}: fail({module:?})\n", names.collect_vec());
    }
    project(&tiltfile).plan();
}

#[test]
fn what_only_kilter_takes_is_warned_of_once_at_the_users_line() {
    let project = project(
        "v1alpha1.extension_repo('default', url='file://' + os.path.abspath('repo'))
load('ext://ui', 'flag')
for name in ['a', 'b']:
  v1alpha1.ui_button(name, text='t', location={'component_id': 'nav', 'component_type': 'Global'},
    inputs=[flag('WIPE')])
local_resource('ok', 'true', deps=None, env=None, labels=('a',))",
    )
    .with(
        "repo/ui/Tiltfile",
        "def flag(name, on=None, off=None):
  return v1alpha1.ui_input_spec(name, bool=v1alpha1.ui_bool_input_spec(False, on, off))",
    );
    let warning = "Tiltfile:5:13: this works in kilter but fails in Tilt, whose \
        v1alpha1.ui_bool_input_spec refuses None for \"true_string\" and None for \"false_string\"";
    assert_eq!(project.load().warnings, [warning]);
}

#[test]
fn a_call_that_fails_gets_no_warning() {
    let load = project("local_resource('a', auto_init=None)").load();
    assert!(load.plan.is_err() && load.warnings.is_empty());
}

#[test]
fn a_builtin_is_the_same_in_every_file_and_no_file_exports_it() {
    let library = "f, m, mode = print, os, TRIGGER_MODE_AUTO";
    let same = "load('lib', 'f', 'm', 'mode')
print(f == print, {f: 1}[print], m == os, m.path.join == os.path.join, mode == TRIGGER_MODE_AUTO, f == len)";
    assert_eq!(project(same).with("lib", library).printed(), "True 1 True True True False\n");
    assert!(project("load('lib', 'print')").with("lib", library).load().plan.is_err());
}
