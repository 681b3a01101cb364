//! Saves for each second of the client's CPU, with many chats saving at once.

use std::time::Duration;

use chatsnap::SnapshotStorage;
use cpu_time::ProcessTime;
use futures_util::future::try_join_all;

use crate::{
    Samples, Step,
    sides::{Baseline, Ours, Place},
};

const CHATS: usize = 256;

/// Each chat follows the workload's first one. The sides take turns, a round of saves each.
pub async fn run(storage: SnapshotStorage, place: Place, steps: Vec<Step>) -> Samples {
    let steps = steps.chunk_by(|_, next| !next.fresh).next().unwrap();
    let (growth, turns) = steps.split_at(steps.iter().position(|step| step.timed).unwrap());
    let (mut ours, mut baselines) = (Vec::new(), Vec::new());
    for number in 0..CHATS {
        let id = format!("chat-{number}");
        let (mut chat, mut baseline) =
            (Ours::open(&storage, &id).await, Baseline::new(&place, &id));
        for step in growth {
            chat.save(step).await;
            baseline.apply(step);
        }
        ours.push(chat);
        baselines.push(baseline);
    }

    let mut samples = Samples::default();
    for step in turns {
        let save = |mut chat: Ours, step: Step| async move {
            chat.save(&step).await;
            chat
        };
        ours =
            round(&mut samples, "cpu", ours.into_iter().map(|chat| save(chat, step.clone()))).await;
        baselines.iter_mut().for_each(|baseline| baseline.apply(step));
        let save = |baseline: Baseline| async move {
            baseline.save().await;
            baseline
        };
        baselines = round(&mut samples, "otherCpu", baselines.into_iter().map(save)).await;
    }
    samples
}

/// Records the CPU milliseconds of a save, with the repacking that follows it.
async fn round<T: Send + 'static>(
    samples: &mut Samples,
    name: &'static str,
    saves: impl Iterator<Item = impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    let saves: Vec<_> = saves.collect();
    let started = ProcessTime::now();
    let chats = try_join_all(saves.into_iter().map(tokio::spawn)).await.unwrap();
    tokio::time::sleep(Duration::from_millis(50)).await;
    samples.add(name, started.elapsed().as_secs_f64() * 1000.0 / CHATS as f64);
    chats
}
