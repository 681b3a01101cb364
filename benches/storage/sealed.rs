//! What a seal costs: the same chat, sealed and in plain.

use std::time::Duration;

use chatsnap::{Builder, Key, PageOptions, TranscriptStorage};

use crate::{
    Samples, Step, evict,
    sides::{Floor, Ours, Place},
};

pub async fn run(builder: Builder, place: Place, steps: Vec<Step>) -> Samples {
    let mut samples = Samples::default();
    let builders = [builder.clone().keys([Key::generate()]), builder];
    let writers = builders.clone().map(|builder| builder.build().unwrap());
    let readers = builders.map(|builder| builder.memory_budget(0).build().unwrap());
    for storage in writers.iter().chain(&readers) {
        Ours::open(storage, &format!("warm-up-{storage:p}")).await.save(&steps[0]).await;
    }
    let (newest, mut taken) = (PageOptions::newest(50), 0);
    for (number, steps) in steps.chunk_by(|_, next| !next.fresh).enumerate() {
        let ids = [format!("sealed-{number}"), format!("plain-{number}")];
        let mut sealed = Ours::open(&writers[0], &ids[0]).await;
        let mut plain = Ours::open(&writers[1], &ids[1]).await;
        let mut floor = Floor::new(&place, &ids[0]);
        for step in steps {
            plain.save(step).await;
            if !step.timed {
                sealed.save(step).await;
                continue;
            }
            // Repacking goes on after a save, and must not slow what is timed next.
            tokio::time::sleep(Duration::from_millis(10)).await;
            place.get(&format!("{}.json.zst", ids[1])).await;
            samples.time("save", sealed.save(step)).await;
            tokio::time::sleep(Duration::from_millis(10)).await;
            let object = place.get(&format!("{}.json.zst", ids[0])).await;
            assert!(object.starts_with(b"age-encryption.org/"));
            samples.time("floorSave", floor.save(object)).await;

            // Each side goes first in turn.
            taken += 1;
            for side in [taken % 2, 1 - taken % 2] {
                let (storage, id) = (&readers[side], ids[side].as_str());
                let page = async { storage.load_page(&id.into(), &newest).await.unwrap() };
                evict(storage).await;
                samples.time(["page", "plainPage"][side], page).await;
                samples.time(["load", "plainLoad"][side], Ours::open(storage, id)).await;
            }
        }
    }
    samples
}
