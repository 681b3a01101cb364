//! A conversation in each provider's messages.

use chatsnap::{Conversation, MemoryStorage, Message};

/// A question, a call, its result and the answer.
const TURNS: [&str; 6] = [
    r#"{"role":"user","content":"Is it open?"}
    {"role":"assistant","content":[{"type":"tool_use","id":"c","name":"hours","input":{}}]}
    {"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"9-17"}]}
    {"role":"assistant","content":[{"type":"text","text":"Until five."}]}"#,
    r#"{"role":"user","content":"Is it open?"}
    {"role":"assistant","content":null,"tool_calls":[{"id":"c","type":"function","function":{"name":"hours","arguments":"{}"}}]}
    {"role":"tool","tool_call_id":"c","content":"9-17"}
    {"role":"assistant","content":"Until five."}"#,
    r#"{"role":"user","content":[{"type":"input_text","text":"Is it open?"}]}
    {"id":"same","type":"function_call","call_id":"c","name":"hours","arguments":"{}"}
    {"id":"same","type":"function_call_output","call_id":"c","output":"9-17"}
    {"id":"same","type":"message","role":"assistant","content":[{"type":"output_text","text":"Until five."}]}"#,
    r#"{"type":"message","role":"user","content":"Is it open?"}
    {"type":"function_call","callId":"c","name":"hours","arguments":"{}"}
    {"type":"function_call_result","callId":"c","name":"hours","status":"completed","output":{"type":"text","text":"9-17"}}
    {"role":"assistant","status":"completed","content":[{"type":"output_text","text":"Until five."}]}"#,
    r#"{"role":"user","parts":[{"text":"Is it open?"}]}
    {"role":"model","parts":[{"functionCall":{"name":"hours","args":{}}}]}
    {"role":"user","parts":[{"functionResponse":{"name":"hours","response":{"open":"9-17"}}}]}
    {"role":"model","parts":[{"text":"Until five."}]}"#,
    r#"{"role":"user","content":"Is it open?"}
    {"role":"assistant","content":[{"type":"tool-call","toolCallId":"c","toolName":"hours","input":{}}]}
    {"role":"tool","content":[{"type":"tool-result","toolCallId":"c","toolName":"hours","output":{"type":"text","value":"9-17"}}]}
    {"role":"assistant","content":[{"type":"text","text":"Until five."}]}"#,
];

fn parsed(lines: &str) -> Vec<Message> {
    lines.lines().map(|line| Message::parse(line).unwrap()).collect()
}

async fn chat_of(messages: &[Message]) -> Conversation {
    let mut chat = Conversation::open_in(MemoryStorage::new(), "chat").await.unwrap();
    messages.iter().for_each(|message| chat.append(message.clone()));
    chat
}

#[track_caller]
fn assert_holds<'a>(chat: &Conversation, expected: impl IntoIterator<Item = &'a Message>) {
    let held: Vec<_> = chat.messages().map(Message::as_str).collect();
    assert_eq!(held, expected.into_iter().map(Message::as_str).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_turn_begins_at_what_a_person_wrote() {
    for turn in TURNS.map(parsed) {
        let texts: Vec<_> = turn.iter().map(Message::text).collect();
        assert_eq!(texts, ["Is it open?", "", "", "Until five."]);
        let mut chat = chat_of(&turn).await;
        assert!(chat.regenerate());
        assert_holds(&chat, &turn[..1]);
        let mut chat = chat_of(&turn).await;
        assert!(chat.undo());
        assert_holds(&chat, []);
    }
}

#[tokio::test]
async fn steering_never_parts_a_call_from_its_result() {
    let steering = Message::user("And on Sunday?");
    for turn in TURNS.map(parsed) {
        for (len, at) in [(1, 1), (2, 1), (3, 1), (4, 3)] {
            let mut chat = chat_of(&turn[..len]).await;
            chat.steer(steering.clone());
            assert_holds(&chat, turn[..at].iter().chain([&steering]).chain(&turn[at..len]));
        }
    }
}

#[tokio::test]
async fn a_call_that_was_cut_short_is_not_kept() {
    for turn in TURNS.map(parsed) {
        let mut chat = chat_of(&turn[..1]).await;
        chat.append_partial(turn[1].clone());
        assert_holds(&chat, &turn[..1]);
    }
}

#[tokio::test]
async fn a_partial_does_not_replace_another_item_with_its_id() {
    let turn = parsed(TURNS[2]);
    let mut chat = chat_of(&turn[..2]).await;
    chat.append_partial(turn[2].clone());
    chat.append(turn[3].clone());
    assert_holds(&chat, &turn);
}

#[tokio::test]
async fn reasoning_that_led_to_nothing_is_kept_but_is_not_in_the_context() {
    let messages = parsed(
        r#"{"role":"user","content":"Is it open?"}
        {"id":"rs_1","type":"reasoning","summary":[]}
        {"role":"user","content":"Well?"}
        {"id":"rs_2","type":"reasoning","summary":[]}
        {"id":"msg_1","type":"message","role":"assistant","content":"Until five."}"#,
    );
    let chat = chat_of(&messages).await;
    assert_holds(&chat, &messages);
    assert_eq!(chat.context().await.unwrap(), [&messages[..1], &messages[2..]].concat());
}
