//! What somebody has entered on one page and needs on the next. It may hold a secret, so it is only in memory.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use crate::{engine::people::person::Person, features::sign_in::LoginId, frontends::web::visitor::Visitor};

/// Long enough to register a client with Google on the way.
const LIFE: Duration = Duration::from_secs(2 * 3600);

struct Draft {
    since: Instant,
    /// A login's number can be given again, to somebody else.
    person: Person,
    content: Box<dyn Any + Send>,
}

/// For each browser, one of each type.
#[derive(Default)]
pub struct Drafts(Mutex<HashMap<(LoginId, TypeId), Draft>>);

impl Drafts {
    fn all(&self) -> MutexGuard<'_, HashMap<(LoginId, TypeId), Draft>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, draft| draft.since.elapsed() < LIFE);
        all
    }

    pub fn put<T: Send + 'static>(&self, visitor: &Visitor, content: T) {
        self.all().insert(
            (visitor.login.id, TypeId::of::<T>()),
            Draft { since: Instant::now(), person: visitor.person.clone(), content: Box::new(content) },
        );
    }

    pub fn get<T: Clone + 'static>(&self, visitor: &Visitor) -> Option<T> {
        let all = self.all();
        all.get(&(visitor.login.id, TypeId::of::<T>()))
            .filter(|draft| draft.person == visitor.person)?
            .content
            .downcast_ref()
            .cloned()
    }

    /// All of that browser's.
    pub fn clear(&self, visitor: &Visitor) {
        self.all().retain(|(login, _), _| *login != visitor.login.id);
    }
}
