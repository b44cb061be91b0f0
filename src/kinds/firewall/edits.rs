//! The next edit of an ordered rule list. The first enabled rule that matches a packet decides, and every state of the
//! list goes live, so an edit may change a packet's verdict only to the one that the wanted list gives it.
//!
//! That holds when missing rules take effect from the top down, each below all that precede it in the wanted list, and
//! then surplus ones go from the bottom up. It depends on no earlier state, so a run may resume anywhere.

use std::collections::HashSet;
use std::ops::Range;

use similar::{Algorithm, DiffOp, capture_diff_slices};

/// A rule as far as order is concerned. Rules that mean the same have the same `content`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub content: usize,
    pub enabled: bool,
}

impl Line {
    fn disabled(self) -> Self {
        Self { enabled: false, ..self }
    }
}

/// `rule` is an index into the wanted list. `at` and `before` count in the present one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Proxmox inserts at the top only.
    Add {
        rule: usize,
        enabled: bool,
    },
    Move {
        rule: usize,
        at: usize,
        before: usize,
    },
    Rewrite {
        rule: usize,
        at: usize,
    },
    Remove {
        at: usize,
    },
}

impl Edit {
    /// Differs between any two edits of one run that send the same request, as those of equal rules do.
    pub fn label(self, have: &[Line], want: &[Line]) -> String {
        let (verb, line, index, count) = match self {
            Self::Add { rule, .. } => ("adding", want[rule], rule, want.len()),
            Self::Move { rule, .. } if last(have, want).is_some() => ("moving", want[rule], rule, want.len()),
            Self::Move { rule, .. } => ("placing", want[rule], rule, want.len()),
            Self::Rewrite { rule, .. } => ("setting", want[rule], rule, want.len()),
            Self::Remove { at } => ("removing", have[at], at, have.len()),
        };
        let (noun, Alignment { missing, .. }) = match line.enabled {
            true => ("rule", Alignment::of_enabled(have, want)),
            false => ("disabled rule", Alignment::of_all(have, want)),
        };
        let rest = if missing > 1 { format!(", with {} more to place", missing - 1) } else { String::new() };
        format!("{verb} {noun} {} of {count}{rest}", index + 1)
    }
}

/// The next edit while the policy stays as it is. A list that is `dormant` filters nothing.
pub fn next(have: &[Line], want: &[Line], dormant: bool) -> Option<Edit> {
    if dormant && want.ends_with(have) {
        let rule = (want.len() - have.len()).checked_sub(1)?;
        return Some(Edit::Add { rule, enabled: want[rule].enabled });
    }
    last(have, want).or_else(|| extend(have, want)).or_else(|| prune(have, want)).or_else(|| tidy(have, want))
}

/// The wanted rules that can be added in one go, from the last to the first, given that `edit` comes next. Adding takes
/// no digest, so nothing has to be read in between. `agree` says whether two wanted rules give the same verdict.
///
/// A dormant list can get all that it lacks. In one that filters, the topmost rules can come in any order as long as they
/// agree: whichever of them meets a packet first gives it the verdict of the wanted list.
pub fn additions(
    edit: Edit,
    have: &[Line],
    want: &[Line],
    dormant: bool,
    agree: impl Fn(usize, usize) -> bool,
) -> Range<usize> {
    match edit {
        Edit::Add { rule, .. } if dormant && want.ends_with(have) => 0..rule + 1,
        Edit::Add { rule, enabled: true } => {
            let present: HashSet<usize> = have.iter().map(|line| line.content).collect();
            let joins =
                |next: &usize| want[*next].enabled && !present.contains(&want[*next].content) && agree(rule, *next);
            rule..rule + 1 + (rule + 1..want.len()).take_while(joins).count()
        }
        _ => 0..0,
    }
}

/// The one edit that is left, if only one is.
fn last(have: &[Line], want: &[Line]) -> Option<Edit> {
    let at = have.iter().zip(want).take_while(|(one, other)| one == other).count();
    let (have, want) = (&have[at..], &want[at..]);
    let tail = have.iter().rev().zip(want.iter().rev()).take_while(|(one, other)| one == other).count();
    let (old, new) = (&have[..have.len() - tail], &want[..want.len() - tail]);
    match (old, new) {
        ([_], []) => Some(Edit::Remove { at }),
        ([_], [_]) => Some(Edit::Rewrite { rule: at, at }),
        ([first, rest @ ..], [front @ .., end]) if first == end && rest == front => {
            Some(Edit::Move { rule: at + rest.len(), at, before: at + old.len() })
        }
        ([front @ .., end], [first, rest @ ..]) if first == end && rest == front => {
            Some(Edit::Move { rule: at, at: at + rest.len(), before: at })
        }
        _ => None,
    }
}

/// The next edit that puts a wanted rule in force. It lets no further packet fall through to the policy, and once there
/// is none, only packets that the wanted list leaves to the policy do. So that is when a policy may change.
pub fn extend(have: &[Line], want: &[Line]) -> Option<Edit> {
    let alignment = Alignment::of_enabled(have, want);
    let Gap { rule, from, to } = alignment.gap?;
    let (line, draft) = (want[rule], want[rule].disabled());
    if let Some(at) = (from..to).find(|at| have[*at] == draft) {
        return Some(Edit::Rewrite { rule, at });
    }
    let below = alignment.spare.into_iter().find(|at| *at >= to && have[*at] == line);
    Some(match below.or_else(|| have.iter().position(|other| *other == draft)) {
        Some(at) => Edit::Move { rule, at, before: from },
        None => Edit::Add { rule, enabled: from == 0 },
    })
}

/// Takes the lowest surplus rule out of force. Below it the list is already the wanted one.
fn prune(have: &[Line], want: &[Line]) -> Option<Edit> {
    let at = *Alignment::of_enabled(have, want).spare.last()?;
    let counterpart = have[at].disabled();
    let present = have.iter().filter(|line| **line == counterpart).count();
    let wanted = (0..want.len()).filter(|rule| want[*rule] == counterpart).nth(present);
    Some(wanted.map_or(Edit::Remove { at }, |rule| Edit::Rewrite { rule, at }))
}

/// Arranges the disabled rules between the enabled ones, which are as wanted.
fn tidy(have: &[Line], want: &[Line]) -> Option<Edit> {
    let Alignment { gap, spare, .. } = Alignment::of_all(have, want);
    let Some(Gap { rule, from, .. }) = gap else { return spare.last().map(|at| Edit::Remove { at: *at }) };
    Some(match spare.into_iter().find(|at| have[*at] == want[rule]) {
        Some(at) => Edit::Move { rule, at, before: from },
        None => Edit::Add { rule, enabled: false },
    })
}

/// The first wanted rule that is missing, and the positions between which it belongs.
struct Gap {
    rule: usize,
    from: usize,
    to: usize,
}

struct Alignment {
    gap: Option<Gap>,
    /// How many wanted rules have no present one to stand for them.
    missing: usize,
    /// The positions of the present rules that stand for no wanted one.
    spare: Vec<usize>,
}

impl Alignment {
    fn of_enabled(have: &[Line], want: &[Line]) -> Self {
        let enabled = |lines: &[Line]| lines.iter().copied().enumerate().filter(|(_, line)| line.enabled).collect();
        Self::new(enabled(have), enabled(want), have.len())
    }

    /// Pairs only rules that have as many enabled ones above them.
    fn of_all(have: &[Line], want: &[Line]) -> Self {
        let placed = |lines: &[Line]| {
            let mut above = 0;
            let place = |(at, line): (usize, &Line)| {
                above += usize::from(line.enabled);
                (at, (above, *line))
            };
            lines.iter().enumerate().map(place).collect()
        };
        Self::new(placed(have), placed(want), have.len())
    }

    /// Pairs off as many items as order allows. Each comes with its position.
    fn new<T: Ord + std::hash::Hash>(have: Vec<(usize, T)>, want: Vec<(usize, T)>, end: usize) -> Self {
        let (positions, have): (Vec<_>, Vec<_>) = have.into_iter().unzip();
        let (rules, want): (Vec<_>, Vec<_>) = want.into_iter().unzip();
        let (mut partners, mut taken) = (vec![None; want.len()], vec![false; have.len()]);
        for operation in capture_diff_slices(Algorithm::RawMyers, &have, &want) {
            if let DiffOp::Equal { old_index, new_index, len } = operation {
                for offset in 0..len {
                    partners[new_index + offset] = Some(positions[old_index + offset]);
                    taken[old_index + offset] = true;
                }
            }
        }
        let gap = partners.iter().position(Option::is_none).map(|index| Gap {
            rule: rules[index],
            from: partners[..index].iter().flatten().next_back().map_or(0, |at| at + 1),
            to: partners[index..].iter().flatten().next().copied().unwrap_or(end),
        });
        let spare = positions.into_iter().zip(taken).filter(|(_, taken)| !taken).map(|(at, _)| at).collect();
        Self { gap, missing: partners.iter().filter(|partner| partner.is_none()).count(), spare }
    }
}
