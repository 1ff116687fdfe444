//! Names from an ELF file's symbol tables.
//!
//! A table is read from end to end for all the wanted addresses at once. An index would take
//! longer to build, and those of all the binaries would add up.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, Symbol, SymbolKind};
use xz2::read::XzDecoder;

/// The names that are wanted, by address, and those found so far.
pub type Names = BTreeMap<u64, Option<Arc<str>>>;

const MAX_MINIDEBUGINFO_BYTES: u64 = 256 << 20;

pub fn unnamed(names: &mut Names) -> impl Iterator<Item = (&u64, &mut Option<Arc<str>>)> {
    names.iter_mut().filter(|(_, name)| name.is_none())
}

/// Fills in what `file` can. `starts_function` says where the unwind table begins one.
pub fn name(file: &[u8], wanted: &mut Names, starts_function: &dyn Fn(u64) -> bool) {
    let Ok(elf) = object::File::parse(file) else {
        return;
    };
    name_from(&elf, elf.symbols(), wanted, &|at| !starts_function(at));
    // Most functions are missing from this table, so a symbol says nothing of what follows it.
    name_from(&elf, elf.dynamic_symbols(), wanted, &|_| false);
    if unnamed(wanted).next().is_some()
        && let Some(bytes) = minidebuginfo(&elf)
        && let Ok(inner) = object::File::parse(&*bytes)
    {
        name_from(&inner, inner.symbols(), wanted, &|_| false);
    }
}

/// Assembly code often gives a symbol no size. It then names the addresses up to the next symbol
/// that `may_lie_inside` one.
fn name_from<'data: 'file, 'file>(
    elf: &object::File<'data>,
    symbols: impl Iterator<Item = Symbol<'data, 'file>>,
    wanted: &mut Names,
    may_lie_inside: &dyn Fn(u64) -> bool,
) {
    let addresses: Vec<u64> = unnamed(wanted).map(|(&address, _)| address).collect();
    if addresses.is_empty() {
        return;
    }
    let mut covering = vec![None; addresses.len()];
    let mut nearest = vec![None; addresses.len()];
    for symbol in symbols.filter(may_be_code) {
        let first = addresses.partition_point(|&address| address < symbol.address());
        let covers = |&index: &usize| addresses[index] - symbol.address() < symbol.size();
        for index in (first..addresses.len()).take_while(covers) {
            keep_better(&mut covering[index], &symbol);
        }
        if let Some(slot) = nearest.get_mut(first) {
            keep_better(slot, &symbol);
        }
    }
    let mut before = None;
    for ((address, covering), nearest) in addresses.into_iter().zip(covering).zip(nearest) {
        before = nearest.or(before);
        let sizeless = before.filter(|it: &Candidate<'_>| {
            it.size == 0
                && (it.address == address || may_lie_inside(address))
                && it.shares_code_section(elf, address)
        });
        let name = covering.or(sizeless).map(|it| readable(it.name));
        wanted.insert(address, name);
    }
}

/// arm64 marks code and data with symbols such as `$x`, which name nothing.
fn may_be_code(symbol: &Symbol<'_, '_>) -> bool {
    symbol.section_index().is_some()
        && match symbol.kind() {
            SymbolKind::Text => true,
            SymbolKind::Unknown | SymbolKind::Label => symbol
                .name_bytes()
                .is_ok_and(|name| !name.starts_with(b"$")),
            _ => false,
        }
}

#[derive(Clone, Copy)]
struct Candidate<'data> {
    address: u64,
    size: u64,
    name: &'data [u8],
    section: Option<object::SectionIndex>,
    is_local: bool,
}

impl Candidate<'_> {
    /// The innermost wins, and of a function's aliases the one that a programmer would call:
    /// `write`, not `__libc_write`.
    fn rank(&self) -> impl Ord {
        let underscores = self.name.iter().take_while(|&&byte| byte == b'_').count();
        let plainness = (self.size == 0, underscores, self.is_local, self.name.len());
        (!self.address, plainness, self.name)
    }

    fn shares_code_section(&self, elf: &object::File<'_>, address: u64) -> bool {
        let section = self.section.and_then(|at| elf.section_by_index(at).ok());
        section.is_some_and(|it| {
            // A debug file keeps the sections of code, but without their bytes.
            matches!(
                it.kind(),
                SectionKind::Text | SectionKind::UninitializedData
            ) && address.wrapping_sub(it.address()) < it.size()
        })
    }
}

fn keep_better<'data>(best: &mut Option<Candidate<'data>>, symbol: &Symbol<'data, '_>) {
    if best.is_some_and(|best| best.address > symbol.address()) {
        return;
    }
    // `memcpy@@GLIBC_2.14` is `memcpy`.
    let versioned = symbol.name_bytes().unwrap_or_default();
    let name = versioned.split(|&byte| byte == b'@').next();
    let new = Candidate {
        address: symbol.address(),
        size: symbol.size(),
        name: name.unwrap_or_default(),
        section: symbol.section_index(),
        is_local: symbol.is_local(),
    };
    if !new.name.is_empty() && best.is_none_or(|best| new.rank() < best.rank()) {
        *best = Some(new);
    }
}

/// The small ELF file of symbols that Fedora and its relatives leave in a stripped one.
fn minidebuginfo(elf: &object::File<'_>) -> Option<Vec<u8>> {
    let packed = elf.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = Vec::new();
    let mut unpacking = XzDecoder::new(packed).take(MAX_MINIDEBUGINFO_BYTES);
    unpacking.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Demangles only what is marked as mangled. The demanglers also accept bare types, and would
/// turn a C function named `f` into `float`.
pub fn readable(symbol: &[u8]) -> Arc<str> {
    let name = String::from_utf8_lossy(symbol);
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(&name) {
        return format!("{rust:#}").into();
    }
    let cxx = cpp_demangle::Symbol::new(symbol).ok();
    let cxx = cxx.and_then(|parsed| parsed.demangle().ok());
    cxx.map_or_else(|| name.into(), Arc::from)
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn only_mangled_names_are_demangled() {
        for plain in ["s", "g", "f", "Pc", "St4pair", "ZN1aE", "RNvC1a1b", "_Zero"] {
            assert_eq!(&*readable(plain.as_bytes()), plain);
        }
        for (mangled, name) in [
            ("_ZN5store4fillEm", "store::fill(unsigned long)"),
            ("_ZN5pages4fill17h0123456789abcdefE", "pages::fill"),
            ("_RNvC5pages4fill", "pages::fill"),
        ] {
            assert_eq!(&*readable(mangled.as_bytes()), name);
        }
    }
}
