//! Label selectors mean to us what they mean to the server.

use std::collections::BTreeMap;

use fastrand::Rng;
use informer_core::{ErrorKind, Selector};
use serde_json::json;

use crate::rig::{Client, Server};

const KEYS: [&str; 3] = ["a", "in", "example.com/B_1"];
const VALUES: [&str; 6] = ["", "1", "07", "10", "notin", "x-y.Z"];
/// Thrown into valid selectors. NUL is not among them: we refuse it on purpose.
const NOISE: [&str; 26] = [
    ",", ",,", "(", ")", "!", "=", "==", "!=", "<", ">", " ", "\t", "\r\n", "\u{b}", "\u{a0}",
    " in ", " notin ", "/", ".", "-", "_", "+", "A", "0", "é", ";",
];

/// Config maps with assorted labels, on a real server.
struct Sample {
    client: Client,
    path: String,
    /// Before 1.35 a server refuses a set that ends in an even number of commas, as in `(x,,)`.
    refuses_comma_pairs: bool,
    labels: BTreeMap<String, BTreeMap<&'static str, &'static str>>,
}

impl Sample {
    async fn new(rng: &mut Rng) -> Self {
        let client = Server::cached().admin();
        let path = client.namespace().await.path("configmaps");
        let mut all = BTreeMap::new();
        for index in 0..24 {
            // Each key takes each value, and is missing, at least once.
            let pick = |key| {
                let choice = if index <= VALUES.len() { index } else { rng.usize(..=VALUES.len()) };
                Some((key, *VALUES.get(choice)?))
            };
            let labels: BTreeMap<_, _> = KEYS.into_iter().filter_map(pick).collect();
            let name = format!("map-{index:02}");
            client.create(&path, json!({"metadata": {"name": name, "labels": labels}})).await;
            all.insert(name, labels);
        }
        let refuses_comma_pairs = Server::cached().minor_version().await < 35;
        Self { client, path, refuses_comma_pairs, labels: all }
    }

    /// The names that the server selects, or `None` if it calls the selector malformed.
    async fn ask(&self, text: &str) -> Option<Vec<String>> {
        let query: String = text.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let path = format!("{}?labelSelector={query}", self.path);
        let (code, body) = self.client.send("GET", &path, None).await.unwrap();
        assert!(matches!(code, 200 | 400), "{text:?} gave {code}: {body}");
        let items = body["items"].as_array()?.iter();
        Some(items.map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()).collect())
    }

    /// Asserts that we agree with the server on `text` and on how we print it. Returns how many
    /// objects it selects, if it is valid.
    async fn check(&self, text: &str) -> Option<usize> {
        let parsed = text.parse::<Selector>();
        let ours = parsed.as_ref().ok().map(|selector| {
            let selected = (self.labels.iter())
                .filter(|(_, labels)| selector.matches(|key| labels.get(key).copied()));
            selected.map(|(name, _)| name.clone()).collect::<Vec<_>>()
        });
        let is_too_new = self.refuses_comma_pairs && ends_a_set_with_comma_pairs(text);
        let expected = ours.clone().filter(|_| !is_too_new);
        assert_eq!(expected, self.ask(text).await, "{text:?}, read as {parsed:?}");
        match parsed.map(|selector| selector.to_string()) {
            Ok(printed) if printed == text => {}
            Ok(printed) => assert_eq!(ours, self.ask(&printed).await, "{text:?} as {printed:?}"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid),
        }
        ours.map(|names| names.len())
    }
}

fn ends_a_set_with_comma_pairs(text: &str) -> bool {
    let text = text.replace([' ', '\t', '\r', '\n'], "");
    text.match_indices(",)").any(|(at, _)| {
        let commas = at + 1 - text[..at].trim_end_matches(',').len();
        commas.is_multiple_of(2)
    })
}

fn requirement(rng: &mut Rng) -> String {
    let [key, blank] = [&KEYS, &["", "", " "]].map(|choices| *rng.choice(choices).unwrap());
    let operator = rng.choice(["", "!", "=", "==", "!=", ">", "<", "in", "notin"]).unwrap();
    match operator {
        "" | "!" => format!("{operator}{blank}{key}"),
        "in" | "notin" => {
            let values: Vec<_> = (0..rng.usize(..5)).filter_map(|_| rng.choice(VALUES)).collect();
            format!("{key} {operator}{blank}({})", values.join(&format!(",{blank}")))
        }
        _ => format!("{key}{blank}{operator}{blank}{}", rng.choice(VALUES).unwrap()),
    }
}

fn selector(rng: &mut Rng) -> String {
    let requirements: Vec<_> = (0..rng.usize(1..=3)).map(|_| requirement(rng)).collect();
    let mut text: Vec<char> = requirements.join(",").chars().collect();
    for _ in 0..rng.choice([0, 0, 1, 1, 2]).unwrap() {
        let at = rng.usize(..=text.len());
        let end = (at + rng.usize(..3)).min(text.len());
        text.splice(at..end, rng.choice(NOISE).unwrap().chars());
    }
    text.into_iter().collect()
}

#[tokio::test]
async fn generated_selectors_are_refused_or_select_as_on_the_server() {
    let mut rng = Rng::with_seed(1);
    let sample = Sample::new(&mut rng).await;
    let (mut malformed, mut selective) = (0, 0);
    for _ in 0..1000 {
        match sample.check(&selector(&mut rng)).await {
            None => malformed += 1,
            Some(count) => selective += usize::from(count > 0 && count < sample.labels.len()),
        }
    }
    assert!(malformed > 250 && selective > 250, "too narrow: {malformed} and {selective}");
}

#[tokio::test]
async fn the_edges_of_the_grammar_are_where_the_server_has_them() {
    let sample = Sample::new(&mut Rng::with_seed(2)).await;
    for commas in (0..6).map(|count| ",".repeat(count)) {
        for set in ["~", "1~", "~1", "1~10", "~1~"] {
            sample.check(&format!("a in ({})", set.replace('~', &commas))).await;
        }
    }
    for long in [63, 64, 253, 254].map(|length| "a".repeat(length)) {
        for text in ["~", "a=~", "~/a", "a/~", "a in (1,~)"] {
            sample.check(&text.replace('~', &long)).await;
        }
    }
    for bound in
        ["0", "-1", "+1", "1.0", "1_0", "0x1", "9223372036854775807", "9223372036854775808"]
    {
        sample.check(&format!("a<{bound}")).await;
    }
    for text in ["", " ", ",", "!", "in", "in in (in)", "notin notin(notin)", "!in", "a=,a", "a!"] {
        sample.check(text).await;
    }
}
