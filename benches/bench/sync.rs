//! `[sync]` with a remote on the same disk.

use std::time::Instant;

use crate::{
    measure::*,
    support::{git::Laptop, *},
};

pub fn sync() {
    for count in [1000, 10_000] {
        let mut world = World::new("[sync]\nremote = 'remote.git'\nevery = '1h'");
        let laptop = Laptop::with_remote(&world);
        (0..count).for_each(|n| laptop.put(&format!("{}/note {n}.md", n % 100), format!("note {n}\n").repeat(200)));
        laptop.push(&[]);
        let began = Instant::now();
        world.start();
        world.evie_ok(&["sync"]);
        let clone = began.elapsed();
        let timed = || {
            let began = Instant::now();
            world.evie_ok(&["sync"]);
            began.elapsed()
        };
        let unchanged: Samples = (0..10).map(|_| timed()).collect();
        let both = |round: usize| {
            laptop.git(&["pull"]);
            laptop.push(&[("there.md", &round.to_string())]);
            world.put("notes/here.md", round.to_string());
            timed()
        };
        let merging: Samples = (0..10).map(both).collect();
        laptop.git(&["pull"]);
        (0..count / 10).for_each(|n| laptop.put(&format!("{}/note {n}.md", n % 100), "changed\n"));
        laptop.push(&[]);
        println!("a pull that changes {} of {count} notes: {:.1} s", count / 10, timed().as_secs_f64());
        reply(&world, "hi", "echo");
        let turns: Samples = (0..20).map(|round| reply(&world, &write("a.md", &round.to_string()), "done")).collect();
        println!(
            "{count} notes: clone {:.1} s; nothing new: {unchanged}; an edit on each side: {merging}\n  \
             turns that write, one after another: {turns}; daemon's peak RSS {:.1} MiB",
            clone.as_secs_f64(),
            mib(world.pid(), "status", "VmHWM:")
        );
    }
}
