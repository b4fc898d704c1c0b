//! The figures that Evie is compared by.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{measure::*, support::*};

fn compare(evie: &Samples, bare: &Samples) {
    println!("Evie:    {evie}\nbare pi: {bare}\nratio of the medians: {:.2}", evie.median() / bare.median());
}

pub fn start() {
    let mut world = World::started("");
    let mut once = || {
        world.stop();
        world.telegram.inner().calls.clear();
        let began = Instant::now();
        world.start();
        wait_for("a poll", || world.telegram.calls("getUpdates").first().map(|poll| poll.at - began))
    };
    println!("start to first poll: {}", (0..30).map(|_| once()).collect::<Samples>());
}

pub fn warm() {
    let world = World::started("");
    let mut pi = BarePi::start(&world);
    let mut evie = Samples::default();
    let mut bare = Samples::default();
    for turn in 0..110 {
        // Each gets the machine to itself, once the other has finished its bookkeeping.
        let ours = (sleep(Duration::from_millis(50)), reply(&world, "hi", "echo")).1;
        let theirs = (sleep(Duration::from_millis(50)), pi.reply("hi")).1;
        if turn >= 10 {
            evie.push(ours);
            bare.push(theirs);
        }
    }
    compare(&evie, &bare);
}

pub fn cold() {
    let world = World::started("pi.idle_timeout = '100ms'");
    let mut evie = Samples::default();
    let mut bare = Samples::default();
    for turn in 0..22 {
        let ours = reply(&world, "hi", "echo");
        wait_until("pi's idle stop", || world.children().is_empty());
        let began = Instant::now();
        let mut pi = BarePi::start(&world);
        pi.reply("hi");
        if turn >= 2 {
            evie.push(ours);
            bare.push(began.elapsed());
        }
    }
    compare(&evie, &bare);
}

pub fn idle() {
    for count in [0, 1, 1000] {
        let schedules: String = (0..count)
            .map(|n| format!("[[schedule]]\ncron = '{} {} 29 2 *'\nprompt = 'x'\n", n % 60, n % 24))
            .collect();
        let world = World::started(&format!("pi.idle_timeout = '1s'\n{schedules}"));
        reply(&world, &bash("echo x > a.md"), "done");
        let busy = pss(world.pid());
        wait_until("pi's idle stop", || world.children().is_empty());
        sleep(Duration::from_millis(100));
        let at_stop = pss(world.pid());
        sleep(Duration::from_secs(5));
        let before = cpu(world.pid());
        let calls = world.model.requests().len();
        sleep(Duration::from_secs(30));
        let used = cpu(world.pid()) - before;
        let calls = world.model.requests().len() - calls;
        println!(
            "{count} schedules: PSS {busy:.1} MiB after the turn, {at_stop:.1} MiB at pi's stop, {:.1} MiB after 35 s, of which {:.1} MiB not backed by a file; {:.4} s of CPU and {calls} model calls in 30 s",
            pss(world.pid()),
            mib(world.pid(), "smaps_rollup", "Pss_Anon:"),
            used.as_secs_f64()
        );
        if count == 0 {
            let mut pi = BarePi::start(&world);
            pi.reply("hi");
            sleep(Duration::from_secs(30));
            println!("bare pi: PSS {:.1} MiB", pss(pi.child.id()));
        }
    }
}

pub fn request() {
    let world = World::started("");
    (0..5).for_each(|_| _ = reply(&world, "hi", "echo"));
    BarePi::start(&world).reply("hi");
    let requests = world.model.requests();
    println!(
        "request for \"hi\": Evie {} B with {} tools, bare pi {} B",
        requests[0].raw.len(),
        requests[0].tools().len(),
        requests[5].raw.len()
    );
    let kept = requests[..5].windows(2).filter(|pair| pair[1].extends(&pair[0])).count();
    println!("requests that repeat the one before, byte for byte, and only add messages: {kept} of 4");
}

pub fn resume() {
    let mut world = World::started("");
    let mut samples = Samples::default();
    for round in 0..10 {
        world.send(&format!("@hold {round}\nround {round}"));
        world.model.asked(&format!("round {round}"));
        world.kill();
        world.model.release(&round.to_string());
        let began = Instant::now();
        world.start();
        samples.push(world.sees(&format!("echo: round {round}")).at - began);
        world.settle();
    }
    println!("restart after kill -9 to the interrupted turn's reply: {samples}");
}

pub fn subagents() {
    let [in_a_row, at_once] = [1, 4].map(|processes| {
        let world = World::started(&format!("pi.max_processes = {processes}"));
        reply(&world, "hi", "echo");
        let tasks = [1, 2, 3, 4].map(|n| format!("@hold copy{n}\ntask {n}"));
        std::thread::scope(|scope| {
            for n in 1..=4 {
                let model = &world.model;
                scope.spawn(move || {
                    model.asked(&format!("\ntask {n}"));
                    sleep(Duration::from_secs(5));
                    model.release(&format!("copy{n}"));
                });
            }
            reply(&world, &deferred("subagents", json!({ "tasks": tasks })), "done:").as_secs_f64()
        })
    });
    println!("four of 5 s each: {at_once:.1} s at once, {in_a_row:.1} s in a row, ratio {:.2}", at_once / in_a_row);
}

pub fn jobs() {
    for jobs::Cost { job, model_calls, approvals, bytes, .. } in jobs::costs() {
        println!("{job:32} {model_calls} model calls, {approvals} approvals, {bytes} B sent to the model");
    }
}
