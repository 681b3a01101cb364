//! A store of one test's own, and the binary pointed at it.

use std::{
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Bucket, isolate};

pub const SAMPLE: &str = include_str!("fixtures/v2.json");

pub struct Store {
    /// The working directory.
    pub dir: TempDir,
    /// The server and the URL, unless this is the default folder.
    remote: Option<(String, String)>,
}

impl Store {
    pub fn folder() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), remote: None }
    }

    /// `endpoint` is the bucket's own, or a proxy's.
    pub fn bucket(bucket: &Bucket, endpoint: &str) -> Self {
        Self { remote: Some((endpoint.to_owned(), bucket.url("chats"))), ..Self::folder() }
    }

    /// Where the default folder keeps a chat with no tenant.
    pub fn file_of(&self, chat: &str) -> PathBuf {
        self.dir.path().join(format!(".chatsnap/{chat}.json.zst"))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chatsnap"));
        for name in [
            "CHATSNAP_URL",
            "CHATSNAP_KMS_KEY_ID",
            "CHATSNAP_KEY_FILE",
            "NO_COLOR",
            "CLICOLOR_FORCE",
            "COLUMNS",
        ] {
            command.env_remove(name);
        }
        if let Some((endpoint, url)) = &self.remote {
            isolate(&mut command, endpoint).env("CHATSNAP_URL", url);
        }
        command.args(args).current_dir(&self.dir);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command line whose arguments hold no spaces.
    pub fn run(&self, line: &str) -> Run {
        self.feed(line, "")
    }

    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(&line.split(' ').collect::<Vec<_>>()), input.as_ref())
    }

    /// Imports the sample. `chat` is an id, and any more flags.
    pub fn add(&self, chat: &str) {
        self.feed(&format!("import - --chat {chat}"), SAMPLE).exits(0);
    }

    /// The chat's document, less the time of its save.
    pub fn document(&self, chat: &str) -> Value {
        timeless(&self.run(&format!("export {chat}")).exits(0).out)
    }

    /// Every chat as `TENANT/ID`, sorted.
    pub fn chats(&self, flags: &str) -> Vec<String> {
        let listing = self.run(format!("ls --json --all-tenants {flags}").trim_end()).exits(0);
        let name = |chat: Value| {
            format!(
                "{}/{}",
                chat["tenant"].as_str().unwrap_or(""),
                chat["chatId"].as_str().unwrap()
            )
        };
        let mut chats: Vec<_> = listing.json_lines().into_iter().map(name).collect();
        chats.sort();
        chats
    }
}

/// The document, less when it was saved and under which name.
pub fn timeless(document: &str) -> Value {
    let mut document: Value = serde_json::from_str(document).unwrap();
    for about in ["savedAt", "createdAt", "updatedAt", "chatId", "tenant"] {
        document.as_object_mut().unwrap().remove(about);
    }
    document
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let _may_stop_reading = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.err);
        self
    }

    /// Asserts that standard error has these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "{words:?} is not in:\n{}", self.err);
        self
    }

    /// Asserts that standard output has these words.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "{words:?} is not in:\n{}", self.out);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
