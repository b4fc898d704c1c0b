//! `max_processes`: who may run an agent process, and when an idle one has to make room.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::engine::ids::TurnId;

pub struct Slots {
    count: usize,
    free: Arc<Semaphore>,
    /// How many slots are still needed: the conversations that wait, minus the idle ones that are stopping.
    wanted: watch::Sender<isize>,
    /// The slot of each turn that waits for its sub-agents, by its root and its depth.
    lent: Mutex<HashMap<(TurnId, usize), Weak<Semaphore>>>,
}

#[derive(Clone, Copy)]
pub enum SlotNeed {
    Own,
    /// A delegate, and a message that passes a waiting job, use the slot of the turn that waits. Waiting for another
    /// could deadlock.
    Callers,
    /// Sub-agents take turns with their caller's slot, and take any that is free besides.
    OwnOrCallers(TurnId, usize),
}

pub type Slot = OwnedSemaphorePermit;

/// Takes its amount back out of `wanted` when it is dropped.
pub struct Counted<'a> {
    slots: &'a Slots,
    amount: isize,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { count, free: Arc::new(Semaphore::new(count)), wanted: watch::Sender::new(0), lent: Mutex::default() }
    }

    pub fn are_all_free(&self) -> bool {
        self.free.available_permits() == self.count
    }

    /// First come, first served.
    pub async fn take(&self) -> anyhow::Result<Slot> {
        if let Ok(slot) = self.free.clone().try_acquire_owned() {
            return Ok(slot);
        }
        let _waiting = self.want(1);
        Ok(self.free.clone().acquire_owned().await?)
    }

    pub async fn take_or_borrow(&self, root: TurnId, depth: usize) -> anyhow::Result<Slot> {
        let callers = {
            let mut lent = self.lent.lock().unwrap_or_else(PoisonError::into_inner);
            lent.retain(|_, slot| slot.strong_count() > 0);
            let slot = lent.get(&(root, depth)).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(1)));
            lent.insert((root, depth), Arc::downgrade(&slot));
            slot
        };
        tokio::select! {
            biased;
            borrowed = callers.acquire_owned() => Ok(borrowed?),
            taken = self.take() => taken,
        }
    }

    pub fn has_free(&self) -> bool {
        self.free.available_permits() > 0
    }

    pub fn is_wanted(&self) -> bool {
        *self.wanted.borrow() > 0
    }

    /// Returns when the caller should give up its slot. It holds on to the result until it has.
    pub async fn asked_to_yield(&self) -> Counted<'_> {
        let _ = self.wanted.subscribe().wait_for(|wanted| *wanted > 0).await;
        self.want(-1)
    }

    fn want(&self, amount: isize) -> Counted<'_> {
        self.wanted.send_modify(|wanted| *wanted += amount);
        Counted { slots: self, amount }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.slots.wanted.send_modify(|wanted| *wanted -= self.amount);
    }
}
