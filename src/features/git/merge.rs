//! Merges two commits in a mirror. The result has no conflict markers, and loses neither side.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use anyhow::Result;
use git2::{FileFavor, Index, IndexConflict, IndexEntry, MergeFileOptions, MergeOptions, Repository};

use super::{
    conflict_names::copy_name,
    ignoring::is_rules,
    mirror::{Id, Mirror},
    renames::{self, Homes},
};
use crate::sys::{
    blocking,
    markdown::note,
    merge::{both, both_whatever_the_line_ends, front_matter::with_each_key_once, plain},
    text,
};

const STAGE_BITS: u16 = 0x3000;

pub struct Merged {
    pub tree: Id,
    /// Git itself would have stopped at a conflict.
    pub needed_help: bool,
}

/// For the notes, `moved_to` has the file names that Evie has moved something to. Without it, git finds the renames.
pub async fn merge(mirror: &Mirror, ours: &Id, theirs: &Id, moved_to: Option<HashSet<OsString>>) -> Result<Merged> {
    let (dir, ours, theirs) = (mirror.dir.clone(), ours.clone(), theirs.clone());
    let merge = move || {
        let repository = Repository::open_bare(dir)?;
        let commit = |id: &Id| repository.find_commit(id.as_str().parse()?);
        let (ours, theirs) = (commit(&ours)?, commit(&theirs)?);
        let bases = repository.merge_bases(ours.id(), theirs.id());
        let (merged, sides, homes) = match (bases.as_deref(), &moved_to) {
            (Ok([base]), Some(moved_to)) => {
                let trees = [repository.find_commit(*base)?.tree()?, ours.tree()?, theirs.tree()?];
                let ([base, ours, theirs], homes) = renames::aligned(&repository, trees, moved_to)?;
                let merged =
                    repository.merge_trees(&base, &ours, &theirs, Some(MergeOptions::new().find_renames(false)))?;
                (merged, [ours, theirs], homes)
            }
            // Also where the two have nothing in common, or each has merged the other before.
            _ => (repository.merge_commits(&ours, &theirs, None)?, [ours.tree()?, theirs.tree()?], Homes::new()),
        };
        let mut needed_help = merged.has_conflicts();
        let mut entries = Vec::new();
        for entry in merged.iter().filter(|entry| entry.flags & STAGE_BITS == 0) {
            let versions = without_repeated_keys(&repository, &sides, entry)?;
            needed_help |= versions.len() > 1;
            entries.extend(versions);
        }
        for conflict in merged.conflicts()? {
            entries.extend(resolve(&repository, conflict?)?);
        }
        let entries = at_home(entries, &homes);
        let folders = entries.iter().flat_map(|entry| path_of(entry).ancestors().skip(1));
        let folders: HashSet<_> = folders.map(Path::to_owned).collect();
        let mut index = Index::new()?;
        for entry in entries {
            // The other side has made a folder of that name. libgit2 does not always notice, and would drop the file.
            let is_in_the_way = folders.contains(path_of(&entry));
            needed_help |= is_in_the_way;
            let entry = if is_in_the_way { as_copy(entry) } else { entry };
            index.add(&IndexEntry { flags: 0, ..entry })?;
        }
        let tree = index.write_tree_to(&repository)?.to_string().parse()?;
        // libgit2 does not wait for the disk.
        rustix::fs::syncfs(std::fs::File::open(repository.path())?)?;
        Ok(Merged { tree, needed_help })
    };
    blocking::run(merge).await?
}

/// Puts the notes that have moved in their folders. One whose place is taken there becomes a conflict copy.
fn at_home(entries: Vec<IndexEntry>, homes: &Homes) -> Vec<IndexEntry> {
    let mut taken: HashSet<_> = entries.iter().map(|entry| path_of(entry).to_owned()).collect();
    let place = |entry: IndexEntry| {
        let (folder, name) = (path_of(&entry).parent(), path_of(&entry).file_name());
        let Some((home, name)) = folder.and_then(|folder| homes.get(folder)).zip(name) else { return entry };
        let moved = IndexEntry { path: home.join(name).into_os_string().into_vec(), ..entry };
        if taken.insert(path_of(&moved).into()) { moved } else { as_copy(moved) }
    };
    entries.into_iter().map(place).collect()
}

/// Lines that are merely joined would break JSON and the like.
pub fn is_prose(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    note::is_markdown(&name) || name.ends_with(".txt")
}

/// Git sees no conflict where both sides have added one key to the front matter, in different places.
fn without_repeated_keys(
    repository: &Repository,
    sides: &[git2::Tree; 2],
    entry: IndexEntry,
) -> Result<Vec<IndexEntry>> {
    if !is_prose(path_of(&entry)) {
        return Ok(vec![entry]);
    }
    let [ours, theirs] = sides.each_ref().map(|tree| tree.get_path(path_of(&entry)).ok().map(|found| found.id()));
    // One side may have it under another name.
    let side = if [ours, theirs].contains(&Some(entry.id)) { None } else { theirs.or(ours) };
    let Some((merged, side)) =
        side.and_then(|side| repository.find_blob(entry.id).ok().zip(repository.find_blob(side).ok()))
    else {
        return Ok(vec![entry]);
    };
    let version = |is_side| with_each_key_once(merged.content(), side.content(), is_side);
    let Some((in_place, copied)) = version(theirs.is_some()).zip(version(theirs.is_none())) else {
        return Ok(vec![entry]);
    };
    let with =
        |content: &[u8]| anyhow::Ok(IndexEntry { id: repository.blob(content)?, path: entry.path.clone(), ..entry });
    Ok([with(&in_place)?]
        .into_iter()
        .chain((in_place != copied).then(|| with(&copied).map(as_copy)).transpose()?)
        .collect())
}

fn path_of(entry: &IndexEntry) -> &Path {
    OsStr::from_bytes(&entry.path).as_ref()
}

fn as_copy(entry: IndexEntry) -> IndexEntry {
    let path = copy_name(path_of(&entry), &entry.id.to_string()).into_os_string().into_vec();
    IndexEntry { path, ..entry }
}

/// Of a note that both sides have begun, such as a daily one: all its lines, if they differ only in items of lists.
fn with_the_items_of_both(ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let [our_text, their_text] = [plain(ours)?, plain(theirs)?];
    let [our_lines, their_lines] = [&our_text, &their_text].map(|text| HashSet::<_>::from_iter(text.lines()));
    let is_item =
        |line: &&str| line.trim().is_empty() || ["- ", "* "].iter().any(|mark| line.trim_start().starts_with(mark));
    let base =
        String::from_iter(their_text.lines().filter(|line| our_lines.contains(line)).flat_map(|line| [line, "\n"]));
    our_lines
        .symmetric_difference(&their_lines)
        .all(is_item)
        .then(|| both_whatever_the_line_ends(base.as_bytes(), ours, theirs))?
}

/// Whether `longer` is `shorter` with more lines.
fn goes_on(longer: &[u8], shorter: &[u8]) -> bool {
    let rest = longer.strip_prefix(shorter);
    rest.is_some_and(|rest| {
        matches!(shorter.last(), None | Some(b'\n')) || matches!(rest.first(), None | Some(b'\r' | b'\n'))
    })
}

/// The files that stand in a conflict's place.
fn resolve(repository: &Repository, IndexConflict { ancestor, our, their }: IndexConflict) -> Result<Vec<IndexEntry>> {
    let (our, their) = match (our, their) {
        (Some(our), Some(their)) => (our, their),
        // An edit wins over a deletion.
        (our, their) => return Ok(our.or(their).into_iter().collect()),
    };
    let is_file = |entry: &IndexEntry| entry.mode & libc::S_IFMT == libc::S_IFREG;
    if our.id == their.id {
        return Ok(vec![their]);
    }
    if !is_file(&our) || !is_file(&their) {
        return Ok(vec![their, as_copy(our)]);
    }
    let content = |entry: &IndexEntry| anyhow::Ok(repository.find_blob(entry.id)?.content().to_vec());
    let (ours, theirs) = (content(&our)?, content(&their)?);
    // A Windows machine may have saved the same text.
    if plain(&ours).is_some_and(|ours| plain(&theirs) == Some(ours)) {
        return Ok(vec![their]);
    }
    // With the rules of only one side, what the other ignores would be pushed.
    if is_rules(path_of(&our)) {
        let base = ancestor.as_ref().map(content).transpose()?;
        let rules = base.and_then(|base| both_whatever_the_line_ends(&base, &ours, &theirs)).unwrap_or_else(|| {
            let (ours, theirs) = (text::decode_file(&ours), text::decode_file(&theirs));
            // A repeated exception would cancel the rules above it.
            let more = ours.lines().filter(|rule| theirs.lines().all(|line| line != *rule));
            theirs.lines().chain(more).flat_map(|rule| [rule, "\n"]).collect::<String>().into()
        });
        return Ok(vec![IndexEntry { id: repository.blob(&rules)?, ..their }]);
    }
    if !is_prose(path_of(&our)) {
        return Ok(vec![their, as_copy(our)]);
    }
    let Some(ancestor) = ancestor.filter(is_file) else {
        // Both have made it. If one only goes on where the other ends, nothing is in doubt.
        return Ok(if goes_on(&ours, &theirs) {
            vec![our]
        } else if goes_on(&theirs, &ours) {
            vec![their]
        } else if let Some(merged) = with_the_items_of_both(&ours, &theirs) {
            vec![IndexEntry { id: repository.blob(&merged)?, ..their }]
        } else {
            vec![their, as_copy(our)]
        });
    };
    let base = content(&ancestor)?;
    if let Some(merged) = both(&base, &ours, &theirs).or_else(|| both_whatever_the_line_ends(&base, &ours, &theirs)) {
        return Ok(vec![IndexEntry { id: repository.blob(&merged)?, ..their }]);
    }
    if [&base, &ours, &theirs].iter().any(|content| content.contains(&0)) {
        return Ok(vec![their, as_copy(our)]);
    }
    // Each version gets the other side's edits elsewhere in the note, so that keeping either loses none of those.
    let favouring = |side, own: &[u8]| {
        let merged =
            repository.merge_file_from_index(&ancestor, &our, &their, Some(MergeFileOptions::new().favor(side)))?;
        repository.blob(with_each_key_once(merged.content(), own, true).as_deref().unwrap_or(merged.content()))
    };
    let (in_place, copied) = (favouring(FileFavor::Theirs, &theirs)?, favouring(FileFavor::Ours, &ours)?);
    Ok(vec![IndexEntry { id: in_place, ..their }, as_copy(IndexEntry { id: copied, ..our })])
}
