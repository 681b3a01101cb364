//! An object that gives up its members as they are understood, so what is left is what was not.

use std::borrow::Cow;

use crate::transcript::json::{self, Fields, Member};

/// An object with more members is data, such as a `Uint8Array` as `JSON.stringify` writes it.
const WRAPPER_LEN: usize = 32;

/// Where a method takes several names, they are spellings of one thing, and the first found counts.
pub(super) struct Object<'a>(Fields<'a>);

impl<'a> Object<'a> {
    pub fn of(json: &'a str) -> Option<Self> {
        Fields::of(json).map(Self)
    }

    /// A member that is there and is not `null`.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).filter(|value| *value != "null")
    }

    pub fn take(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take_if(names, |_| true)
    }

    pub fn take_if(&mut self, names: &[&str], fits: impl Fn(&str) -> bool) -> Option<&'a str> {
        let mut found = names.iter().filter_map(|name| self.0.position(name));
        let at = found.find(|&at| fits(self.0.0[at].1))?;
        Some(self.0.0.remove(at).1)
    }

    /// A string, still as JSON.
    pub fn take_string(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take_if(names, |value| value.starts_with('"'))
    }

    /// The text of a string.
    pub fn take_label(&mut self, names: &[&str]) -> Option<Cow<'a, str>> {
        json::text(self.take_string(names)?)
    }

    pub fn take_flag(&mut self, names: &[&str]) -> bool {
        self.take_if(names, |value| matches!(value, "true" | "false")) == Some("true")
    }

    /// Drops those of these members that hold nothing. Providers send many such.
    pub fn drop_empty(&mut self, names: &[&str]) {
        for name in names {
            self.take_if(&[name], |value| matches!(value, "null" | "[]"));
        }
    }

    /// Replaces a member that is a small object with its own members. False if there is none.
    pub fn enter(&mut self, names: &[&str]) -> bool {
        let inner = |name: &&str| {
            let at = self.0.position(name)?;
            Some((at, Fields::of(self.0.0[at].1).filter(|inner| inner.0.len() <= WRAPPER_LEN)?))
        };
        let Some((at, inner)) = names.iter().find_map(inner) else { return false };
        self.0.0.remove(at);
        self.0.0.extend(inner.0);
        true
    }

    pub fn rest(self) -> Vec<Member<'a>> {
        self.0.0
    }
}
