//! The UI in a real pseudo-terminal, and the log store behind the real binary.

mod logs;
pub mod pty;
mod troubles;

use pty::Terminal;
use rustix::process::Signal;

use crate::project::{Project, is_alive, until};

const SERVER: &str =
    "local_resource('api', serve_cmd='echo $$ > pid; echo serving; exec sleep 600')\n";

#[test]
fn the_fixed_keys_work() {
    let project =
        Project::new("local_resource('build', 'echo needle-$((6*7)); seq 3000', deps=['main.go'])");
    let mut terminal = Terminal::start(project.write("main.go", "1"), "up");
    terminal.see("3000").press("Gr").see("manual trigger");
    project.write("main.go", "2");
    terminal.see("main.go").see("1/1 ready");
    terminal.press("\r/needle-4\r").see("needle-42").see(" 1/");
    terminal.press("?").see("T theme").press("q").see("q quit").press("q").expect_restored();
    terminal.see("leaves nothing running");
}

#[test]
fn signals_restore_the_terminal_and_stop_servers() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let project = Project::new(SERVER);
        let mut terminal = Terminal::start(&project, "up");
        terminal.see("│ serving").signal(signal);
        terminal.expect_restored();
        assert!(!is_alive(project.pid("pid")));
    }
}

#[test]
fn suspending_gives_the_terminal_back_until_resumed() {
    let project = Project::new(SERVER);
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("│ serving").signal(Signal::TSTP);
    terminal
        .until("a stop", |it| it.is_stopped())
        .until("the shell's screen", |it| !it.screen().alternate_screen());
    assert!(terminal.is_cooked());
    terminal.signal(Signal::CONT);
    terminal.see("│ serving").press("q").expect_restored();
}

#[test]
fn a_closed_terminal_ends_kilter() {
    let project = Project::new(SERVER);
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("│ serving").close();
    terminal.wait_unread();
    until("the server to end", || !is_alive(project.pid("pid")));
}

#[test]
fn a_stalled_terminal_stops_neither_the_engine_nor_quitting() {
    let project = Project::new("local_resource('flood', 'seq 200000; echo >> runs')");
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("1/1 ready").stall();
    project.ok("trigger --wait flood");
    project.ok("trigger --wait flood");
    assert_eq!(project.read("runs").len(), 3);
    assert!(terminal.press("q").wait_unread().success());
    assert!(terminal.is_cooked());
}

#[test]
fn resizing_redraws_down_to_one_cell() {
    let project = Project::new("local_resource('broken', 'echo 界界界界; exit 1')");
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("1 failed").resize(1, 1).until("one glyph", |it| it.screen().contents() == "✗");
    terminal.resize(30, 6).see("broken").resize(80, 24).see("界界界界").see("q quit");
    terminal.press("q").expect_restored();
}

#[test]
fn keys_answer_during_a_flood() {
    let project =
        Project::new("local_resource('flood', serve_cmd='while seq 20000; do sleep 0.01; done')");
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("│ 1").press("\rk").see(" new ").press("?").see("T theme");
    terminal.press("qq").expect_restored();
}

#[test]
fn a_childs_escapes_never_reach_the_terminal() {
    let project = Project::new("local_resource('noisy', 'cat noise')");
    let noise = b"\x1b]0;pwned\x07\x1b]52;c;eA==\x07\x1b[?1049l\x1b[6n\x1bc\xff\x1b[35mpurple\x1b[0m\n1%\r99%\n";
    let mut terminal = Terminal::start(project.write("noise", noise), "up");
    terminal.see("purple").see("│ 99%");
    let written = String::from_utf8(terminal.bytes.clone()).unwrap();
    assert!(written.contains('\u{fffd}'));
    for escape in ["\x1b]", "\x1b[?1049l", "\x1b[6n", "\x1bc", "\x07", "pwned"] {
        assert!(!written.contains(escape), "{escape:?} got through");
    }
    let screen = terminal.screen();
    let mut cells =
        (0..32).flat_map(|row| (0..120).flat_map(move |column| screen.cell(row, column)));
    assert!(cells.any(|cell| cell.contents() == "u" && cell.fgcolor() == vt100::Color::Idx(5)));
}

#[test]
fn typing_reaches_a_process_with_a_tty() {
    let project = Project::new("local_resource('repl', serve_cmd='sh repl.sh')");
    project.write("kilter.yaml", "resources: {repl: {tty: true}}");
    project.write(
        "repl.sh",
        "while printf 'Name: '; read name; do echo \"hi $name $(stty size)\"; done",
    );
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("│ Name:").press("Gi").see("Ctrl-] leaves");
    terminal.press("qx\x7fuinn\r").see("hi quinn 27 74");
    terminal.press("\x1dq").expect_restored();
}

#[test]
fn ctrl_c_in_the_editor_leaves_kilter_running() {
    let mut project =
        Project::new("local_resource('lint', 'echo main.go:12:3: bad; exit 1', dir='src')");
    project.set_env("EDITOR", "sh editor.sh");
    project
        .write("src/main.go", "")
        .write("editor.sh", "echo \"editing $*\"; read line; echo \"got $line\"; read line");
    let mut terminal = Terminal::start(&project, "up");
    terminal.see("1 failed").see("│ main.go:12").press("o");
    terminal.see(&format!("editing +12 {}", project.path("src/main.go").display()));
    project.run("trigger --wait lint");
    terminal.press("q\r").see("got q").press("\x03").see("manual trigger");
    terminal.press("q").expect_restored();
}

#[test]
fn an_attached_ui_gives_the_terminal_back_when_its_instance_is_suspended() {
    let project = Project::new(SERVER);
    let instance = project.up();
    let mut terminal = Terminal::start(&project, "attach");
    terminal.see("│ serving");
    instance.signal(Signal::STOP);
    terminal.see("does not answer");
    assert!(terminal.is_cooked() && !terminal.screen().alternate_screen());
}

#[test]
fn quitting_an_attached_ui_only_detaches() {
    let project = Project::new(SERVER);
    let instance = project.up();
    let mut terminal = Terminal::start(&project, "attach");
    terminal
        .see("q detach")
        .see("│ serving")
        .press("Gr")
        .see("run 2")
        .press("\rvy")
        .see("Copied 1 line");
    assert!(terminal.bytes.windows(7).any(|bytes| bytes == b"\x1b]52;c;"));
    terminal.press("q").expect_restored();
    terminal.see("kilter still runs");
    project.ok("status");
    instance.quit().expect_code(0);
}

#[test]
#[ignore = "needs the rig"]
fn a_shell_opens_in_the_pod() {
    let project = Project::on_rig("allow_k8s_contexts('rig')\nk8s_yaml('pod.yaml')");
    let container = "{name: box, image: 'localhost:5001/base', command: [sleep, '600']}";
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: box}}, spec: {{containers: [{container}]}}}}"
    );
    let mut terminal = Terminal::start(project.write("pod.yaml", pod), "up");
    terminal.see("1/1 ready").press("G").see("s shell").press("s").see("# ");
    terminal.press("echo in-$(hostname); sleep 600\r").see("in-box").press("\x03").see("^C");
    terminal.press("exit\r").see("q quit").press("q").expect_restored();
}
