//! The goroutines that a Go program prints when it gets SIGQUIT. A provider's reach the trace, one
//! entry a line. Only the names of functions and files are kept: arguments may hold secrets.

use bstr::ByteSlice;

use crate::record::Frame;

const MAX_STACKS: usize = 256;
const MAX_FRAMES: usize = 100;
/// How many of the provider's own frames are kept, and how many of the libraries that they call.
const OWN_FRAMES: usize = 5;
const LIBRARY_FRAMES: usize = 2;

/// One call from Terraform that a provider had not answered.
#[derive(Clone, Debug)]
pub struct HungCall {
    /// Such as `ApplyResourceChange`.
    pub rpc: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// Reads one provider's dump.
#[derive(Debug, Default)]
pub struct GoStacks {
    pub calls: Vec<HungCall>,
    /// Those of the goroutine that is being read.
    frames: Vec<Frame>,
    /// A function whose file is on the next line.
    function: Option<String>,
}

impl GoStacks {
    pub fn starts_dump(line: &[u8]) -> bool {
        line.starts_with(b"SIGQUIT: quit")
    }

    pub fn read(&mut self, line: &[u8]) {
        let line = line.trim_ascii();
        if line.starts_with(b"goroutine ") {
            self.frames.clear();
        } else if let Some(location) = location(line) {
            if let Some(function) = self.function.take() {
                self.add(Frame { function, location });
            }
        } else {
            self.function = function(line);
        }
    }

    fn add(&mut self, frame: Frame) {
        let rpc = frame.function.rsplit_once("._Provider_").and_then(|(_, rpc)| rpc.strip_suffix("_Handler"));
        match rpc {
            Some(rpc) if self.calls.len() < MAX_STACKS => {
                let frames = telling(std::mem::take(&mut self.frames));
                self.calls.push(HungCall { rpc: rpc.to_owned(), frames });
            }
            None if self.frames.len() < MAX_FRAMES && !is_plumbing(&frame.function) => {
                self.frames.push(frame)
            }
            _ => {}
        }
    }
}

/// `example.com/p.(*T).Create` from `example.com/p.(*T).Create(0xc000, {0x1, 0x2})`.
fn function(line: &[u8]) -> Option<String> {
    let (name, _) = line.strip_suffix(b")")?.rsplit_once_str("(")?;
    plain(name)
}

/// `service/file.go:12` from `/build/internal/service/file.go:12 +0x1d`.
fn location(line: &[u8]) -> Option<String> {
    let place = line.split_str(" ").next()?;
    let (file, number) = place.rsplit_once_str(":")?;
    let is_place = (file.ends_with(b".go") || file.ends_with(b".s")) && number.iter().all(u8::is_ascii_digit);
    let start = memchr::memrchr_iter(b'/', place).nth(1).map_or(0, |slash| slash + 1);
    if is_place { plain(&place[start..]) } else { None }
}

fn plain(name: &[u8]) -> Option<String> {
    let fits = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"./_-()*[]:@%+".contains(byte));
    (fits && (1..=300).contains(&name.len())).then(|| name.to_str_lossy().into())
}

/// Go's own library and the plugin SDKs, which every provider's stack has.
fn is_plumbing(function: &str) -> bool {
    let is_standard = match function.split_once('/') {
        Some((host, _)) => !host.contains('.') && !host.starts_with("terraform-provider-"),
        None => !function.starts_with("main."),
    };
    is_standard || function.starts_with("github.com/hashicorp/terraform-plugin-")
}

/// The provider's innermost frames, and the calls that they were waiting for.
fn telling(mut frames: Vec<Frame>) -> Vec<Frame> {
    let first_own = frames.iter().position(|frame| frame.function.contains("terraform-provider-"));
    // A provider's module need not have its name. Its frames are then the outermost.
    let first_own = first_own.unwrap_or(frames.len().saturating_sub(OWN_FRAMES));
    frames.truncate(first_own + OWN_FRAMES);
    frames.split_off(first_own.saturating_sub(LIBRARY_FRAMES))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DUMP: &str = "\
goroutine 1 gp=0xc0 m=nil [chan receive]:
main.main()
\t/src/main.go:30 +0x1d
goroutine 9 gp=0xc1 m=nil [select, 3 minutes]:
runtime.gopark(0xc000?, 0x6?)
\t/go/src/runtime/proc.go:435 +0xce fp=0xc0 sp=0xc0 pc=0x47
net/http.(*Client).Do(...)
\t/go/src/net/http/client.go:590
example.com/sdk/rest.(*Request).Do(0xdeadbeef, {0x1, 0x2})
\t/mod/example.com/sdk@v1.2.3/rest/request.go:12 +0x1d
example.com/terraform-provider-acme/internal/thing.resourceThingCreate({0x1, 0x2}, 0x3)
\t/src/internal/thing/thing.go:88 +0x4c5
github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema.(*Resource).create(0x1)
\t/mod/helper/schema/resource.go:837 +0x119
github.com/hashicorp/terraform-plugin-go/tfprotov5/internal/tfplugin5._Provider_ApplyResourceChange_Handler({0x1})
\t/mod/tfplugin5/tfplugin5_grpc.pb.go:611 +0x1a6
created by google.golang.org/grpc.(*Server).serveStreams.func2 in goroutine 7
\t/mod/grpc/server.go:1046 +0x11d";

    fn read(dump: &str) -> Vec<HungCall> {
        let mut stacks = GoStacks::default();
        dump.lines().for_each(|line| stacks.read(line.as_bytes()));
        stacks.calls
    }

    #[test]
    fn only_the_call_from_terraform_is_kept_and_none_of_its_arguments() {
        let [call] = &read(DUMP)[..] else { panic!("{:?}", read(DUMP)) };
        let frames: Vec<_> = call.frames.iter().map(|it| (&*it.function, &*it.location)).collect();
        let own = "example.com/terraform-provider-acme/internal/thing.resourceThingCreate";
        assert_eq!(call.rpc, "ApplyResourceChange");
        assert_eq!(
            frames,
            [("example.com/sdk/rest.(*Request).Do", "rest/request.go:12"), (own, "thing/thing.go:88")]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn damage_never_lets_free_text_into_a_frame(at in 0..DUMP.len(), text in "[ -~\\n\\x1b]{0,30}") {
            let mut dump = DUMP.to_owned();
            dump.insert_str(at, &text);
            for frame in read(&dump).into_iter().flat_map(|call| call.frames) {
                prop_assert!(!(frame.function + &frame.location).contains([' ', '\x1b', '"', '=']));
            }
        }
    }
}
