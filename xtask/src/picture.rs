//! `cargo xtask picture`: records a run of the command on a real server, and draws it as an SVG.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Result, bail, ensure};
use xtask::{Assets, Cluster, Options};

use crate::workspace::{Workspace, cargo, run};

const FILE: &str = "docs/command.svg";
const ARGUMENTS: &str =
    "deploy/web -n shop --until condition=Available --ignore metadata --timeout 5m";
const AVAILABLE: &str = r#"{"status":{"conditions":[{"type":"Available","status":"True"}]}}"#;
const UNAVAILABLE: &str = r#"{"status":{"conditions":[{"type":"Available","status":"False"}]}}"#;
/// The time between two steps, so that each row has a time of its own.
const PAUSE: Duration = Duration::from_secs(2);

/// The width of the drawn terminal in characters, and the size of one in pixels.
const COLUMNS: usize = 112;
const CHARACTER_WIDTH: f64 = 7.83;
const LINE_HEIGHT: usize = 20;
const MARGIN: usize = 16;

pub(crate) fn picture(assets: &Assets) -> Result<()> {
    let workspace = Workspace::load()?;
    run(cargo("build").arg("--package=informer-cli"))?;
    let lines = record(assets, &workspace.target.join("debug/informer"))?;
    fs::write(workspace.root.join(FILE), draw(&lines))?;
    eprintln!("Wrote {FILE}");
    Ok(())
}

/// The command line, and then each line that the command prints on either stream.
fn record(assets: &Assets, informer: &Path) -> Result<Vec<String>> {
    let mut cluster = Cluster::start(assets, Options::default())?;
    let access = cluster.access().clone();
    let kubeconfig = access.write_kubeconfig(&access.url(), &access.admin().token)?;
    let kubectl = |line: &str| {
        let mut command = Command::new(assets.program("kubectl"));
        command.args(line.split(' ')).args(["-n", "shop", "--cache-dir"]).arg(access.dir());
        run(command.env("KUBECONFIG", &kubeconfig).stdout(Stdio::null()))
    };
    let set_status = |status: &str| {
        let manager = "--field-manager=controller";
        kubectl(&format!(
            "patch deploy web --subresource=status --type=merge {manager} -p {status}"
        ))
    };
    kubectl("create namespace shop")?;
    kubectl("create deploy web --image=web:1 --replicas=2")?;
    set_status(UNAVAILABLE)?;

    let (output, input) = io::pipe()?;
    let mut child = (Command::new(informer).args(ARGUMENTS.split(' ')))
        .env("KUBECONFIG", &kubeconfig)
        .stdout(input.try_clone()?)
        .stderr(input)
        .spawn()?;
    let (mut output, mut lines) = (BufReader::new(output).lines(), Vec::new());
    lines.push(format!("$ informer {ARGUMENTS}"));
    let mut read_until = |word: &str| {
        for line in &mut output {
            lines.push(line?);
            if lines.last().is_some_and(|line| line.contains(word)) {
                thread::sleep(PAUSE);
                return Ok(());
            }
        }
        bail!("the command ended before it printed {word:?}:\n{}", lines.join("\n"))
    };
    let mut steps = || {
        read_until("ADDED")?;
        kubectl("set image deploy/web web=web:2")?;
        read_until("MODIFIED")?;
        kubectl(r#"patch deploy web --field-manager=autoscaler -p {"spec":{"replicas":5}}"#)?;
        read_until("MODIFIED")?;
        cluster.kill_apiserver();
        read_until("connection lost")?;
        cluster.restart_apiserver()?;
        read_until("connection is back")?;
        set_status(AVAILABLE)?;
        read_until("is met")
    };
    let outcome = steps().inspect_err(|_| _ = child.kill());
    let status = child.wait()?;
    outcome?;
    ensure!(status.success(), "the command ended with {status}");
    Ok(lines)
}

/// A line that is too long is cut.
fn draw(lines: &[String]) -> String {
    let (mut body, mut y) = (String::new(), MARGIN);
    for line in lines {
        y += LINE_HEIGHT;
        let mut row: String = line.chars().take(COLUMNS - 1).collect();
        row.extend((row.len() < line.len()).then_some('…'));
        let mut column = 0;
        // Each word has its own position, so that the columns line up in any font.
        for word in row.split(' ') {
            if !word.is_empty() {
                let x = MARGIN as f64 + column as f64 * CHARACTER_WIDTH;
                let (fill, word) = (colour(line, word), escaped(word));
                let _ =
                    write!(body, r#"<text x="{x:.1}" y="{}" fill="{fill}">{word}</text>"#, y - 5);
            }
            column += word.chars().count() + 1;
        }
        body.push('\n');
    }
    let (width, height) = ((COLUMNS as f64 * CHARACTER_WIDTH) as usize + 2 * MARGIN, y + MARGIN);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono, Menlo, monospace" font-size="13">
<rect width="{width}" height="{height}" rx="8" fill="#16181d"/>
{body}</svg>
"##
    )
}

/// The command writes no colour into a pipe, so these are the ones that it uses on a terminal.
fn colour(line: &str, word: &str) -> &'static str {
    let is_time = word.len() == 8 && line.starts_with(word) && word.matches(':').count() == 2;
    match word {
        "ADDED" => "#7ec97e",
        "MODIFIED" => "#e5c062",
        _ if is_time || line.starts_with("TIME ") => "#8b919c",
        _ => "#e3e6ea",
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
