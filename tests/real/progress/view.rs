//! `status --watch` on a real terminal, and without one.

use nix::sys::signal::{Signal, kill};

use super::{STACK, is_at_gate, status_when};
use crate::support::terminal::Terminal;
use crate::support::{Project, Tool};

const LEAVES_SCREEN: &str = "\x1b[?1049l";

#[test]
fn the_view_follows_an_apply_and_always_gives_the_terminal_back() {
    let project = Project::ready(Tool::TERRAFORM, STACK);
    let run = project.spawn("tfwatch -- terraform apply -auto-approve");
    status_when(&project, "it is at the gate", is_at_gate);
    let terminal = Terminal::open(&project);
    let modes = terminal.modes();
    let open = || {
        terminal.enter("sh -c 'echo $$ > view.pid; exec tfwatch status --watch'");
        terminal.expect("terraform_data.gate");
    };
    let assert_left = |code| {
        terminal.expect(LEAVES_SCREEN);
        let shown = terminal.expect_exit(code);
        assert_eq!(terminal.modes(), modes);
        shown
    };

    for (key, size) in [("q", (24, 80)), ("\x03", (40, 150))] {
        open();
        terminal.resize(3, 5);
        terminal.resize(size.0, size.1);
        terminal.expect("terraform_data.gate");
        terminal.send(key);
        assert_left(0);
    }
    open();
    kill(nix::unistd::Pid::from_raw(project.read("view.pid").trim().parse().unwrap()), Signal::SIGTERM)
        .unwrap();
    assert_left(143);

    let plain = project.spawn("tfwatch status --watch");
    plain.wait_for("0 of 3 changes done; terraform_data.gate: creating");
    open();
    project.write("open", "");
    assert!(assert_left(0).contains("succeeded"));
    run.finish().assert_code(0);
    let plain = plain.finish().assert_code(0).stdout;
    assert!(plain.contains("succeeded") && !plain.contains('\x1b'), "{plain}");
}
