//! `du`.

use std::{cmp::Reverse, collections::BinaryHeap};

use indicatif::HumanCount;
use serde_json::json;

use crate::ChatSize;

use super::list::json_line;
use crate::cli::{
    args::{Du, StoreArgs},
    bulk::Bulk,
    failure::Result,
    render::{chat_name, count, size, text::Line},
    store::require_chats,
    terminal::{self, BOLD},
};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Sum {
    total: u64,
    earlier: u64,
    chats: u64,
}

impl Sum {
    fn of(size: &ChatSize) -> Self {
        let earlier = size.earlier.unwrap_or(0);
        Self { total: size.current + earlier, earlier, chats: (!size.is_deleted).into() }
    }

    fn add(&mut self, other: Self) {
        self.total += other.total;
        self.earlier += other.earlier;
        self.chats += other.chats;
    }

    fn row(self, name: &str) -> String {
        let (total, earlier) = (size(self.total), size(self.earlier));
        format!("{total:>11}  {earlier:>11}  {:>9}  {name}", HumanCount(self.chats).to_string())
    }

    fn tenant_row(self, tenant: Option<&str>, as_json: bool) -> String {
        let Self { total, earlier, chats } = self;
        match as_json {
            true => json_line(
                &json!({ "tenant": tenant, "chats": chats, "size": total, "earlierSize": earlier }),
            ),
            false => self.row(&Line(tenant.unwrap_or("(no tenant)")).to_string()),
        }
    }
}

pub async fn du(store: &StoreArgs, args: &Du) -> Result {
    let (storage, selection) = (store.open_to_read()?, store.tenant_or_all());
    let (mut sizes, mut bulk) =
        (storage.sizes(&selection), Bulk::open_ended("Counting", "chat", &[]));
    let heading = |bulk: &mut Bulk, gap: &str, name: &str| {
        if !args.json {
            let (total, earlier, chats) = ("total", "earlier", "chats");
            bulk.print(&format!(
                "{gap}{BOLD}{total:>11}  {earlier:>11}  {chats:>9}  {name}{BOLD:#}"
            ));
        }
    };
    // There may be a tenant for every user, so each is printed as its listing ends.
    let (mut all, mut no_tenant, mut tenant) =
        (Sum::default(), Sum::default(), None::<(String, Sum)>);
    let (mut largest, mut is_partial) = (BinaryHeap::new(), false);
    while let Some(size) = bulk.next_of(&mut sizes, |_| None).await {
        if all == Sum::default() {
            heading(&mut bulk, "", "tenant");
        }
        let sum = Sum::of(&size);
        is_partial |= size.earlier.is_none();
        all.add(sum);
        match &size.chat.tenant {
            None => no_tenant.add(sum),
            Some(name) => {
                if let Some((name, sum)) = tenant.take_if(|(earlier, _)| earlier != name) {
                    bulk.print(&sum.tenant_row(Some(&name), args.json));
                }
                tenant.get_or_insert_with(|| (name.clone(), Sum::default())).1.add(sum);
            }
        }
        if !size.is_deleted || sum.earlier > 0 {
            let name = chat_name(&size.chat, store.tenant.is_none());
            largest.push(Reverse((sum, name, size.chat.chat_id, size.chat.tenant)));
        }
        if largest.len() > args.top {
            largest.pop();
        }
        bulk.advance();
    }
    if let Some((name, sum)) = tenant {
        bulk.print(&sum.tenant_row(Some(&name), args.json));
    }
    if no_tenant != Sum::default() {
        bulk.print(&no_tenant.tenant_row(None, args.json));
    }
    if !largest.is_empty() {
        heading(&mut bulk, "\n", "largest chats");
    }
    for Reverse((sum, name, id, tenant)) in largest.into_sorted_vec() {
        bulk.print(&match args.json {
            true => json_line(
                &json!({ "chatId": id, "tenant": tenant, "size": sum.total, "earlierSize": sum.earlier }),
            ),
            false => sum.row(&name),
        });
    }
    if all == Sum::default() && !bulk.is_stopped() {
        require_chats(&storage, &selection).await?;
    }
    if is_partial {
        terminal::warning(
            "earlier versions are not counted: the server or the credentials cannot list them",
        );
    }
    let (total, earlier) = (size(all.total), size(all.earlier));
    bulk.finish(&format!(
        "{total} in {}, of which {earlier} in earlier versions",
        count(all.chats, "chat")
    ))
}
