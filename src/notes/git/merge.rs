//! Merges two commits in a mirror. The result has no conflict markers, and loses neither side.

use std::{collections::HashSet, os::unix::ffi::OsStringExt, path::Path};

use anyhow::Result;
use git2::{FileFavor, Index, IndexConflict, IndexEntry, MergeFileOptions, Repository};

use super::{
    conflicts::copy_name,
    ignoring::is_rules,
    renames::{self, path_of},
};
use crate::{
    domain::vault::note,
    notes::history::{front_matter::with_each_key_once, merge::both},
    services::git::{Id, Mirror},
    sys::{blocking, text},
};

const STAGE_BITS: u16 = 0x3000;

pub struct Merged {
    pub tree: Id,
    /// Git itself would have stopped at a conflict.
    pub needed_help: bool,
}

pub async fn merge(mirror: &Mirror, ours: &Id, theirs: &Id) -> Result<Merged> {
    let (dir, ours, theirs) = (mirror.dir.clone(), ours.clone(), theirs.clone());
    let merge = move || {
        let repository = Repository::open_bare(dir)?;
        let commit = |id: &Id| repository.find_commit(id.as_str().parse()?);
        let merged = repository.merge_commits(&commit(&ours)?, &commit(&theirs)?, None)?;
        let mut needed_help = merged.has_conflicts();
        let mut entries = Vec::new();
        let sides = [commit(&ours)?.tree()?, commit(&theirs)?.tree()?];
        let mut clean = Vec::from_iter(merged.iter().filter(|entry| entry.flags & STAGE_BITS == 0));
        let conflicts = renames::join(&repository, &sides, &mut clean, merged.conflicts()?.collect::<Result<_, _>>()?);
        for entry in clean {
            let versions = without_repeated_keys(&repository, &sides, entry)?;
            needed_help |= versions.len() > 1;
            entries.extend(versions);
        }
        for conflict in conflicts {
            entries.extend(resolve(&repository, conflict)?);
        }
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

/// Lines that are merely joined would break JSON and the like.
pub(super) fn is_prose(path: &Path) -> bool {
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
    let side = theirs.or(ours).filter(|_| ![ours, theirs].contains(&Some(entry.id)));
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

fn as_copy(entry: IndexEntry) -> IndexEntry {
    let path = copy_name(path_of(&entry), &entry.id.to_string()).into_os_string().into_vec();
    IndexEntry { path, ..entry }
}

/// With no byte order mark, and no CR at the end of a line. `None` unless it is UTF-8.
fn plain(content: &[u8]) -> Option<String> {
    str::from_utf8(content).ok().map(|_| text::decode(content).replace("\r\n", "\n"))
}

/// For where one side has also changed the end of every line. The result has those of the other device.
fn both_whatever_the_line_ends(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let merged = text::decode(&both(plain(base)?.as_bytes(), plain(ours)?.as_bytes(), plain(theirs)?.as_bytes())?);
    let is_crlf = theirs.windows(2).any(|pair| pair == b"\r\n");
    Some(if is_crlf { merged.replace('\n', "\r\n") } else { merged }.into())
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
