//! Refuses work at once when there is too much, and keeps any one tenant or thread from taking all the room.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::capacity::memory::Held;
use crate::capacity::{self, descriptors};
use crate::model::{Credential, Limits, Principal, Refusal, RefusalCode, Space};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Account {
    Batches,
    Bytes,
    TenantBatches(String),
    TenantBytes(String),
    ThreadBatches(Space, String),
    Jobs,
    TenantJobs(String),
}

#[derive(Default)]
pub struct Admission(Mutex<HashMap<Account, usize>>);

/// Room that is given back when this is dropped.
pub struct Reservation {
    admission: Arc<Admission>,
    held: Vec<(Account, usize)>,
    /// What the body takes once it is parsed.
    pub memory: Held,
}

/// Without `auth` there is one tenant, and nobody to leave room for.
fn tenant_share(limit: usize, caller: &Principal) -> usize {
    if caller.credential == Credential::None { limit } else { capacity::share(limit) }
}

impl Admission {
    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { admission: Arc::clone(self), held: Vec::new(), memory: Held::default() }
    }

    pub(super) fn seat(
        self: &Arc<Self>,
        limits: &Limits,
        caller: &Principal,
        thread: Option<&str>,
    ) -> Result<Reservation, Refusal> {
        // Each may hold a connection, and some of those must be left for probes.
        let limit = limits.batches_in_flight.min(capacity::share(descriptors::connections()));
        let mut accounts = vec![
            (Account::Batches, limit, "The server is at"),
            (
                Account::TenantBatches(caller.space.tenant.clone()),
                tenant_share(limit, caller),
                "This tenant has its share of",
            ),
        ];
        accounts.extend(thread.map(|id| {
            (
                Account::ThreadBatches(caller.space.clone(), id.to_owned()),
                (limit / 2).max(1),
                "This thread has its share of",
            )
        }));
        let mut seat = self.reservation();
        seat.take(accounts, 1).map_err(|who| overloaded(who, "batches_in_flight", limit))?;
        Ok(seat)
    }

    pub(super) fn job_seat(
        self: &Arc<Self>,
        limits: &Limits,
        caller: &Principal,
    ) -> Result<Reservation, Refusal> {
        let of_tenant = Account::TenantJobs(caller.space.tenant.clone());
        let accounts = vec![
            (Account::Jobs, limits.jobs, "The server is at"),
            (of_tenant, tenant_share(limits.jobs, caller), "This tenant has its share of"),
        ];
        let mut seat = self.reservation();
        seat.take(accounts, 1).map_err(|who| overloaded(who, "jobs", limits.jobs))?;
        Ok(seat)
    }

    /// The batches and the bytes in flight.
    pub fn load(&self) -> (usize, usize) {
        let used = self.0.lock();
        [Account::Batches, Account::Bytes].map(|account| used.get(&account).copied().unwrap_or(0)).into()
    }
}

fn overloaded(who: &str, key: &'static str, limit: impl std::fmt::Display) -> Refusal {
    Limits::hit(key);
    RefusalCode::Overloaded.because(format!("{who} `limits.{key}` ({limit}). Try again shortly."))
}

impl Reservation {
    pub fn add_bytes(&mut self, limits: &Limits, caller: &Principal, bytes: usize) -> Result<(), Refusal> {
        let limit = limits.bytes_in_flight.bytes();
        // One body of the largest size must always fit.
        let share = tenant_share(limit, caller).max(limits.body.bytes());
        let accounts = vec![
            (Account::Bytes, limit, "The server is at"),
            (Account::TenantBytes(caller.space.tenant.clone()), share, "This tenant has its share of"),
        ];
        self.take(accounts, bytes).map_err(|who| overloaded(who, "bytes_in_flight", limits.bytes_in_flight))
    }

    /// Takes an amount from every account, or from none.
    fn take(
        &mut self,
        accounts: Vec<(Account, usize, &'static str)>,
        amount: usize,
    ) -> Result<(), &'static str> {
        let mut used = self.admission.0.lock();
        if let Some((.., who)) = accounts
            .iter()
            .find(|(account, limit, _)| used.get(account).unwrap_or(&0).saturating_add(amount) > *limit)
        {
            return Err(who);
        }
        for (account, ..) in accounts.into_iter().filter(|_| amount > 0) {
            *used.entry(account.clone()).or_default() += amount;
            match self.held.iter_mut().find(|(held, _)| *held == account) {
                Some((_, held)) => *held += amount,
                None => self.held.push((account, amount)),
            }
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut used = self.admission.0.lock();
        for (account, amount) in &self.held {
            if let Some(total) = used.get_mut(account) {
                *total -= amount;
                if *total == 0 {
                    used.remove(account);
                }
            }
        }
    }
}
