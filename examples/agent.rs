//! A chat that outlives its process: one turn for each line of standard input, one save a turn.
//!
//!     cargo run --example agent -- --chat my-chat

use std::{
    error::Error,
    io::{IsTerminal, stdin},
    process::ExitCode,
};

use chatsnap::{Conversation, Message, Role, SnapshotStorage};

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let chat_id = match arguments.as_slice() {
        [] => "demo",
        [flag, id] if flag == "--chat" => id,
        _ => return Err("usage: agent [--chat ID]".into()),
    };
    let (url, origin) = match std::env::var("CHATSNAP_URL") {
        Ok(url) => (url, "from CHATSNAP_URL"),
        Err(_) => ("./.chatsnap".to_owned(), "as CHATSNAP_URL is not set"),
    };

    let mut chat = Conversation::open_in(SnapshotStorage::open(&url)?, chat_id).await?;
    eprintln!("Storage: {url} ({origin})");
    eprintln!(
        "Chat {chat_id:?} has {} messages. The replies come from a stand-in for a model.",
        chat.entries().len()
    );
    if stdin().is_terminal() {
        eprintln!("Type a message and press Enter. Ctrl-D ends the run.");
    }

    for line in stdin().lines() {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        chat.append(Message::user(&line));
        let reply = stand_in_for_a_model(&chat.context().await?);
        chat.append(Message::assistant(&reply));
        chat.save().await?;
        println!("{reply}");
    }
    Ok(())
}

/// Not a model: it only shows what a model would have been told.
fn stand_in_for_a_model(context: &[Message]) -> String {
    let questions: Vec<&Message> =
        context.iter().filter(|message| message.role() == Some(Role::User)).collect();
    match questions.as_slice() {
        [first, .., _] => format!(
            "That is message {} from you. Your first was {:?}.",
            questions.len(),
            first.text()
        ),
        _ => "That is your first message. Run me again, and I will remember it.".to_owned(),
    }
}
