//! What a provider's or a backend's connections show, where its log says little or nothing.

use std::time::Duration;

use tfwatch::live::Endpoint;
use tfwatch::process::Role;
use tfwatch::process::details::{Carried, TcpConnection};
use tfwatch::record::{Cause, Connection, ConnectionState};

use super::scene::{Act, Scene, TERRAFORM, spend};

const PROVIDER: i32 = 300;
const PEER: &str = "192.0.2.7:5432";
const SECOND: Duration = Duration::from_secs(1);

fn connected(mut scene: Scene, pid: i32) -> Scene {
    let (sent, received) = (Carried::default(), Carried::default());
    let (peer, acknowledged_ago) = (PEER.parse().unwrap(), Duration::ZERO);
    let connection = TcpConnection { socket: 7, peer, is_open: true, sent, received, acknowledged_ago };
    scene.details(pid).connections.push(connection);
    scene
}

fn creating() -> Scene {
    let mut scene = Scene::new("terraform apply");
    scene.create("acme_db.x").spawn(PROVIDER, "terraform-provider-acme_v1.0.0", Role::Provider);
    connected(scene, PROVIDER)
}

fn connection(scene: &mut Scene) -> &mut TcpConnection {
    let details = scene.processes.members.iter_mut().filter_map(|process| process.details.as_mut());
    details.flat_map(|details| &mut details.connections).next().unwrap()
}

/// One second, in which this much is sent and then received.
fn carry(scene: &mut Scene, sent: u64, received: u64) -> &mut Scene {
    let connection = connection(scene);
    for (flow, bytes, ago) in [(&mut connection.sent, sent, 900), (&mut connection.received, received, 800)] {
        flow.ago += SECOND;
        if bytes > 0 {
            *flow = Carried {
                bytes: flow.bytes + bytes,
                segments: flow.segments + 1,
                ago: Duration::from_millis(ago),
            };
        }
    }
    connection.acknowledged_ago = connection.sent.ago.min(connection.received.ago);
    scene
}

fn failing_call(scene: &mut Scene) -> &mut Scene {
    let provider = "[DEBUG] provider.terraform-provider-acme_v1.0.0:";
    scene.log(&format!("{provider} [DEBUG] GET https://api.test:8443/v1/db: retrying in 1s (9 left)"))
}

#[test]
fn polls_are_life_and_keep_alives_are_not() {
    use Cause::{ApiPolling, ApiUnanswered, ProviderSilent};
    use ConnectionState::{Answered, Connecting, Unanswered};
    let cases: &[(&str, Act, Act, Cause, Option<ConnectionState>)] = &[
        ("small polls", |s| s, |s| carry(s, 60, 120), ApiPolling, Some(Answered)),
        ("HTTP/2 pings", |s| carry(s, 900, 4000), |s| carry(s, 46, 46), ProviderSilent, None),
        ("SSH keep-alives", |s| carry(s, 900, 4000), |s| carry(s, 52, 28), ProviderSilent, None),
        (
            "a request with no answer",
            |s| carry(s, 300, 0),
            |s| carry(s, 0, 0),
            ApiUnanswered,
            Some(Unanswered),
        ),
        ("the same, with pings", |s| carry(s, 300, 0), |s| carry(s, 39, 39), ApiUnanswered, Some(Unanswered)),
        (
            "polls that end in a request with no answer",
            |s| carry(s.play(5, |s| _ = carry(s, 60, 120)), 60, 0),
            |s| carry(s, 0, 0),
            ApiUnanswered,
            Some(Unanswered),
        ),
        (
            "a connection that never opens",
            |s| {
                connection(s).is_open = false;
                s
            },
            |s| s,
            ApiUnanswered,
            Some(Connecting),
        ),
        (
            "polls that each have a brief connection",
            |s| {
                s.details(PROVIDER).connections.clear();
                s
            },
            |s| spend(s, PROVIDER, 0, 400, 180),
            ApiPolling,
            None,
        ),
        (
            "an idle runtime",
            |s| {
                s.details(PROVIDER).connections.clear();
                s
            },
            |s| spend(s, PROVIDER, 0, 188, 160),
            ProviderSilent,
            None,
        ),
    ];
    for (what, begin, each, cause, state) in cases {
        let mut scene = creating();
        begin(&mut scene).idle(1).play(600, |scene| _ = each(scene));
        assert_eq!(scene.stalled_at().is_none(), *cause == ApiPolling, "{what}");
        let blocker = scene.record().blockers.remove(0);
        let expected = state.map(|state| Connection { peer: PEER.into(), state });
        assert_eq!((blocker.cause, blocker.connection), (*cause, expected), "{what}");
        assert!(scene.notices[0].0 <= 30, "{what}: {:?}", scene.notices);
        assert!(
            state.is_none() || scene.notices.last().unwrap().1.contains(PEER),
            "{what}: {:?}",
            scene.notices
        );
    }
}

#[test]
fn a_request_in_the_same_tick_as_the_last_answer_shows_in_its_lone_acknowledgement() {
    for (delay, cause) in [(0, Cause::ProviderSilent), (40, Cause::ApiUnanswered)] {
        let mut scene = creating();
        let flow = Carried { bytes: 900, segments: 5, ago: SECOND * 2 };
        let open = connection(&mut scene);
        (open.sent, open.received) = (flow, flow);
        open.acknowledged_ago = flow.ago - Duration::from_millis(delay);
        assert_eq!(scene.idle(5).record().blockers[0].cause, cause);
    }
}

#[test]
fn the_answers_to_a_failing_retry_are_no_life() {
    let mut scene = creating();
    failing_call(&mut scene);
    assert_eq!(scene.play(200, |s| _ = carry(failing_call(s), 200, 300)).stalled_at(), Some(180));
}

#[test]
fn an_endpoint_that_keeps_failing_is_tried_once_and_told_at_once() {
    let mut scene = creating();
    scene.details(PROVIDER).connections.clear();
    scene.play(3, |s| _ = failing_call(s));
    let host = "api.test:8443".to_owned();
    assert_eq!(scene.watch.take_endpoints_to_probe(), [Endpoint { host: host.clone(), caller: PROVIDER }]);
    let found = Connection { peer: host.clone(), state: ConnectionState::Unresolved };
    scene.watch.probed(host, Some(found.clone()));
    scene.play(10, |s| _ = failing_call(s));
    assert_eq!(scene.watch.take_endpoints_to_probe(), []);
    assert!(
        matches!(&scene.notices[..], [(10, notice)] if notice.contains("the name api.test does not resolve"))
    );
    assert_eq!(scene.record().blockers[0].connection, Some(found));
}

#[test]
fn a_backend_that_does_not_answer_has_its_peer() {
    let mut scene = connected(Scene::new("terraform plan"), TERRAFORM);
    carry(scene.log("[TRACE] backend/local: requesting state manager for workspace \"default\""), 8, 0);
    assert_eq!(scene.play(70, |s| _ = carry(s, 0, 0)).stalled_at(), Some(60));
    assert!(
        scene.stalls[0].1.contains(&format!("a request to {PEER} has had no answer")),
        "{:?}",
        scene.stalls
    );
}

#[test]
fn a_commands_keep_alives_are_no_life_and_its_polls_are() {
    for (sent, received, stalls) in [(52, 28, true), (200, 300, false)] {
        let mut scene = Scene::new("terraform apply");
        scene.provision("a.b", 200, "ssh host");
        let mut scene = connected(scene, 200);
        scene.play(400, |s| _ = spend(carry(s, sent, received), 200, 0, received, sent));
        assert_eq!(scene.stalled_at().is_some(), stalls);
    }
}
