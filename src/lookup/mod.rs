//! Answers the questions of `declared`. Each Terraform that has slow work gets a thread, so that no
//! file or backend can hold the supervisor up.

mod query;
mod sources;

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread;

use crate::declared::{Declared, DeclaredLimits, LimitQuestion};
use crate::failure::OrLog;
use crate::process::{Identity, Process, ProcessTree, TraceId};

/// The HCL parser recurses as deeply as a file nests. Only the part that is used takes memory.
const STACK_SIZE: usize = 256 << 20;

/// A question, and the Terraforms that have yet to answer it. Several may share one trace.
struct OpenQuestion {
    trace: TraceId,
    question: LimitQuestion,
    awaited: Vec<Receiver<Declared>>,
    longest: Declared,
}

type Errand = (LimitQuestion, Sender<Declared>);

#[derive(Default)]
pub struct Lookups {
    threads: Vec<(Identity, Sender<Errand>)>,
    open: Vec<OpenQuestion>,
}

impl Lookups {
    /// Takes new questions and hands back the answers that are ready. It never waits.
    pub fn serve<'a>(
        &mut self,
        traces: impl Iterator<Item = (TraceId, &'a mut DeclaredLimits)>,
        tree: &ProcessTree,
    ) {
        self.threads.retain(|(id, _)| tree.terraforms().any(|terraform| terraform.id == *id));
        self.open.iter_mut().for_each(OpenQuestion::collect);
        let answered: Vec<_> = self.open.extract_if(.., |open| open.awaited.is_empty()).collect();
        for (trace, limits) in traces {
            for open in answered.iter().filter(|open| open.trace == trace) {
                limits.answer(&open.question, open.longest);
            }
            for question in limits.take_questions() {
                let holders = tree.terraforms().filter(|terraform| terraform.trace == Some(trace));
                let awaited = holders.map(|terraform| self.ask(terraform, question.clone())).collect();
                self.open.push(OpenQuestion { trace, question, awaited, longest: Declared::Nothing });
            }
        }
    }

    fn ask(&mut self, terraform: &Process, question: LimitQuestion) -> Receiver<Declared> {
        let index = self.threads.iter().position(|(id, _)| *id == terraform.id).unwrap_or_else(|| {
            let (errands, inbox) = mpsc::channel();
            let process = terraform.clone();
            let builder = thread::Builder::new().name("tfw-lookup".into()).stack_size(STACK_SIZE);
            builder.spawn(move || sources::answer_all(&process, inbox)).or_log("start a look-up");
            self.threads.push((terraform.id, errands));
            self.threads.len() - 1
        });
        let (reply, answer) = mpsc::channel();
        self.threads[index].1.send((question, reply)).or_log("ask for a declared limit");
        answer
    }
}

impl OpenQuestion {
    fn collect(&mut self) {
        self.awaited.retain(|answer| {
            let declared = match answer.try_recv() {
                Ok(declared) => declared,
                Err(TryRecvError::Disconnected) => Declared::Unknown,
                Err(TryRecvError::Empty) => return true,
            };
            self.longest = self.longest.max(declared);
            false
        });
    }
}
