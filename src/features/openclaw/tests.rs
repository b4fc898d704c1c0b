use serde_json::json;

use super::{
    jobs::{convert, has_tasks},
    secrets::mask,
};

#[test]
fn keys_and_passwords_are_masked_and_words_about_them_are_not() {
    let key = format!("sk-ant-{}", "a1".repeat(12));
    assert_eq!(
        mask(&format!("Use {key}.\n- **Wifi password:** tulip-42")),
        "Use [redacted].\n- **Wifi password:** [redacted]"
    );
    let harmless = "The password is written on the router.\ntoken = b64decode(text)\napi_key: ${WEATHER_KEY_2}\nask-questions-before-you-do-anything";
    assert_eq!(mask(harmless), harmless);
}

#[test]
fn a_checklist_of_headings_and_empty_items_is_no_heartbeat() {
    assert!(!has_tasks("# Tasks\n- [ ]\n\n```\n<!-- add some -->\n- [Heartbeat config](/gateway/config-agents)"));
    assert!(has_tasks("# Tasks\n- [ ] Look at the calendar"));
}

#[test]
fn a_jobs_times_are_kept_or_it_is_left_with_the_reason() {
    let job = |schedule| {
        convert(&json!({ "schedule": schedule, "payload": { "kind": "agentTurn", "message": "Else HEARTBEAT_OK" } }))
    };
    let every = job(json!({ "kind": "every", "everyMs": 5_400_000, "anchorMs": 1_800_000_000_500_i64 })).unwrap().setup;
    assert_eq!((every.every.as_deref(), every.start.as_deref()), (Some("90m"), Some("2027-01-15T08:00:00+00:00")));
    assert_eq!(json!(every.prompt), json!({ "literal": "Else NO_REPLY" }));
    assert_eq!(
        job(json!({ "kind": "at", "at": "2030-01-02T08:00:00" })).unwrap().setup.at.unwrap(),
        "2030-01-02T08:00:00+00:00"
    );
    for schedule in [json!({ "kind": "cron", "expr": "*/5 * * * * *" }), json!({ "kind": "every", "everyMs": 500 })] {
        assert_eq!(job(schedule).err().unwrap().to_string(), "it runs more often than once a minute");
    }
}
