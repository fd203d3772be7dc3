//! The soak behind `scripts/soak`. It stops each of many applies under tfwatch, and its twin without.

mod case;
#[path = "../../tests/real/support/mod.rs"]
mod support;
mod trial;

use std::process::ExitCode;
use std::sync::Mutex;

use case::Case;
use trial::{HARMS, Harm};

/// Most of a run is waiting, so this many pairs share each core.
const PAIRS_PER_CORE: usize = 3;

/// The harms of one case under tfwatch, and bare.
struct Pair {
    supervised: Vec<Harm>,
    bare: Vec<Harm>,
}

impl Pair {
    fn is_worse(&self) -> bool {
        self.supervised.iter().any(|harm| !self.bare.contains(harm))
    }

    fn has_failed(&self) -> bool {
        self.is_worse() || self.supervised.contains(&Harm::SecondInterrupt)
    }
}

fn main() -> ExitCode {
    let numbers: Vec<u64> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    let [runs, seed, first] = numbers[..] else { panic!("usage: scripts/soak [RUNS [SEED [FIRST]]]") };
    let at_once = PAIRS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from);
    let (numbers, pairs) = (Mutex::new(first..first + runs), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| {
                for number in std::iter::from_fn(|| numbers.lock().unwrap().next()) {
                    let pair = run_pair(seed, number);
                    pairs.lock().unwrap().push(pair);
                }
            });
        }
    });
    let pairs = pairs.into_inner().unwrap();
    let count = |counts: &dyn Fn(&Pair) -> bool| pairs.iter().filter(|pair| counts(pair)).count();
    println!("| Runs of {runs} (seed {seed}, {at_once} pairs at once) | tfwatch | Bare |\n|---|--:|--:|");
    println!("| **that ended worse than their bare twin** | **{}** | |", count(&Pair::is_worse));
    for (harm, row) in HARMS {
        let bare = if harm == Harm::RecordUntrue {
            String::new()
        } else {
            format!("{} ", count(&|it| it.bare.contains(&harm)))
        };
        println!("| {row} | {} | {bare}|", count(&|it| it.supervised.contains(&harm)));
    }
    ExitCode::from(u8::from(count(&Pair::has_failed) > 0))
}

fn run_pair(seed: u64, number: u64) -> Pair {
    let case = Case::draw(&mut fastrand::Rng::with_seed(seed << 32 | number));
    let (supervised, bare) = std::thread::scope(|scope| {
        let bare = scope.spawn(|| trial::run(&case, ""));
        (trial::run(&case, "tfwatch --"), bare.join().unwrap())
    });
    let pair = Pair { supervised: supervised.harms, bare: bare.harms };
    if !pair.supervised.is_empty() {
        eprintln!(
            "scripts/soak 1 {seed} {number}: {:?}, and bare {:?}\n  {case:?}",
            pair.supervised, pair.bare
        );
    }
    if pair.has_failed() {
        eprintln!("{}", supervised.output);
    }
    pair
}
