//! Everyday jobs, and what each costs. The model's part is a function of the request alone, so it knows neither the
//! date nor a path unless Evie has told it.

use chrono::{Days, NaiveDate};

use super::{
    OWNER, Reply, Value, World,
    home_servers::{Dovecot, Radicale},
    json,
    model::Request,
    repository,
    site::Site,
    wait_until,
};

const ANSWER: &str = "Answer:";

struct Job {
    name: &'static str,
    /// `SITE` stands for the site's address.
    message: &'static str,
    /// The call that the model makes of the request.
    call: fn(&Request) -> (&'static str, Value),
    /// The tool's result must hold this for the model to be able to answer.
    learns: &'static str,
}

const JOBS: [Job; 11] = [
    Job {
        name: "Find a fact in the notes",
        message: "When was the boiler fitted?",
        call: |_| ("search_notes", json!({ "query": "boiler fitted" })),
        learns: "fitted in 2019",
    },
    Job {
        name: "Add to today's note",
        message: "Add to today's note: ran 5 km",
        call: |_| ("add_to_note", json!({ "text": "- ran 5 km" })),
        learns: "Created Journal/20",
    },
    Job {
        name: "Rename a linked note",
        message: "Rename Boiler to Heating",
        call: |_| ("move_note", json!({ "from": "Boiler", "to": "Heating" })),
        learns: "Moved to Home/Heating.md. Mended 1 link in 1 note.",
    },
    Job {
        name: "Say what is due",
        message: "What is due in the next seven days?",
        call: |request| ("agenda", json!({ "to": day(request, 7) })),
        learns: "Book the chimney sweep",
    },
    Job {
        name: "Set a reminder",
        message: "Remind me tomorrow at five to call the dentist",
        call: |request| {
            let at = format!("{} 17:00", day(request, 1));
            ("add_schedule", json!({ "name": "dentist", "at": at, "message": "Call the dentist" }))
        },
        learns: "17:00",
    },
    Job {
        name: "Move it",
        message: "Make that six",
        call: |request| {
            let name = between(&String::from_utf8_lossy(&request.raw), r#"Scheduled \""#, r#"\""#);
            ("add_schedule", json!({ "name": name, "change": true, "at": format!("{} 18:00", day(request, 1)) }))
        },
        learns: "18:00",
    },
    Job {
        name: "Summarise a link",
        message: "Summarise SITE/article please",
        call: |request| ("fetch_url", json!({ "url": between(&request.prompt(), "Summarise ", " please") })),
        learns: "Sourdough needs flour",
    },
    Job {
        name: "Summarise a PDF in the notes",
        message: "Summarise handbook.pdf",
        call: |_| ("read", json!({ "path": "handbook.pdf" })),
        learns: "keep this manual beside the appliance",
    },
    Job {
        name: "Summarise a PDF that is sent",
        message: "Summarise this",
        call: |request| {
            let path = format!("attachments/{}.pdf", between(&request.prompt(), "attachments/", ".pdf"));
            ("read", json!({ "path": path }))
        },
        learns: "keep this manual beside the appliance",
    },
    Job {
        name: "List unread mail",
        message: "Any new mail?",
        call: |_| ("read_mail", json!({})),
        learns: "School trip",
    },
    Job {
        name: "Add an event (a deferred tool)",
        message: "Put yoga in my calendar, tomorrow at seven",
        call: |request| ("change_event", json!({ "title": "Yoga", "start": format!("{} 19:00", day(request, 1)) })),
        learns: "Yoga",
    },
];

pub struct Cost {
    pub job: &'static str,
    pub model_calls: usize,
    pub needs_deferred_tool: bool,
    pub approvals: usize,
    /// Of all its requests to the model.
    #[allow(dead_code, reason = "the benchmarks read it")]
    pub bytes: usize,
}

fn between(text: &str, start: &str, end: &str) -> String {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("the model was not told {start}…{end}")).0.into()
}

/// Counted from the date at the start of the message.
fn day(request: &Request, ahead: u64) -> String {
    let today: NaiveDate = request.prompt().split(' ').find_map(|word| word.parse().ok()).unwrap();
    (today + Days::new(ahead)).to_string()
}

fn play(job: &Job, request: &Request) -> Reply {
    let results = request.results();
    let (tool, input) = (job.call)(request);
    let is_offered = request.tools().contains(&tool);
    let is_looked_up = results.first().is_some_and(|result| result.starts_with("Loaded"));
    match results.get(usize::from(is_looked_up)) {
        Some(result) if result.contains(job.learns) => Reply::Text(format!("{ANSWER} yes")),
        Some(result) => Reply::Text(format!("{ANSWER} no, the tool said {result}")),
        None if is_offered => Reply::Tool(tool.into(), input),
        None if request.system().contains(tool) && results.is_empty() => {
            Reply::Tool("tool_search".into(), json!({ "query": tool }))
        }
        None => Reply::Text(format!("{ANSWER} no, nothing told me of {tool}")),
    }
}

/// Does every job, with every service configured. Each begins a new conversation, unless it follows the one before.
pub fn costs() -> Vec<Cost> {
    let (mail, calendar, site) = (Dovecot::start(), Radicale::start(), Site::start());
    mail.deliver("School trip", "\nBring boots");
    let internet = format!("{}searxng_url = '{}'\n", site.internet(), site.url);
    let mut world = World::new(&[internet, mail.mailbox(), Radicale::config(calendar.port)].concat());
    let pdf = std::fs::read(repository().join("tests/fixtures/documents/manual.pdf")).unwrap();
    let soon = chrono::Utc::now().date_naive() + Days::new(3);
    world.put("notes/.obsidian/daily-notes.json", r#"{ "folder": "Journal" }"#);
    world.put("notes/Home/Boiler.md", "It stands in the cellar, and was fitted in 2019.\n");
    world.put("notes/Home/Winter.md", format!("See the [[Boiler]].\n\n- [ ] Book the chimney sweep 📅 {soon}\n"));
    world.put("notes/Home/Papers/Handbook.pdf", &pdf);
    world.start();

    let mut costs = Vec::new();
    for job in &JOBS {
        if job.name != "Move it" {
            world.ask("/new", "Started");
        }
        world.model.forget();
        world.model.script(move |request| Some(play(job, request)));
        world.telegram.inner().shown.clear();
        if job.message.ends_with(" this") {
            let mut document = world.telegram.file(&pdf);
            document["file_name"] = "scan.pdf".into();
            world.telegram.post(OWNER, OWNER, json!({ "document": document, "caption": job.message }));
        } else {
            world.send(&job.message.replace("SITE", &site.url));
        }
        let mut approved = Vec::new();
        wait_until(job.name, || {
            for shown in world.telegram.shown(OWNER) {
                if shown.buttons().iter().any(|(label, _)| *label == "Approve") && !approved.contains(&shown.id) {
                    approved.push(shown.id);
                    world.telegram.press(&shown, "Approve");
                }
            }
            world.telegram.count(OWNER, ANSWER) > 0
        });
        world.settle();
        assert_eq!(world.sees(ANSWER).text, format!("{ANSWER} yes"), "{}", job.name);
        let requests = world.model.requests();
        costs.push(Cost {
            job: job.name,
            model_calls: requests.len(),
            needs_deferred_tool: requests.last().unwrap().tools().len() > requests[0].tools().len(),
            approvals: approved.len(),
            bytes: requests.iter().map(|request| request.raw.len()).sum(),
        });
    }
    costs
}
