//! Parses VRML text into a [`VrmlGraph`]. It knows only the syntax, so it accepts every node type.

use super::graph::{
    FieldValue, MAX_DEPTH, NodeIndex, ProtoRole, VrmlGraph, VrmlNode, error_at_line, too_deep,
};
use super::lexer::Lexer;
use super::lexer::Token::{self, Bracket, End, Number, Text, Word};
use madake_module::{Error, Result};
use std::collections::HashMap;

/// The memory that a parsed node with a few fields may take, beside what its values do.
const BYTES_PER_NODE: usize = 640;
/// The memory that the values may take, for each byte of the file.
const VALUE_BYTES_PER_BYTE: usize = 4;

/// The standard takes a comma as a space. A file is read again with decimal commas if its
/// coordinates have commas where no separator would be.
pub(super) fn parse(path: &str, text: &str) -> Result<VrmlGraph> {
    let node_bytes = text.matches('{').count().saturating_mul(BYTES_PER_NODE);
    let value_bytes = text.len().saturating_mul(VALUE_BYTES_PER_BYTE);
    madake_kit::check_room(node_bytes.saturating_add(value_bytes))?;
    let mut parser = Parser::new(path, text, false);
    let mut roots = parser.nodes_until(End);
    if parser.commas.are_decimal() {
        parser = Parser::new(path, text, true);
        roots = parser.nodes_until(End);
    }
    Ok(VrmlGraph { path: path.into(), roots: roots?, nodes: parser.nodes })
}

/// What the `point` fields of `Coordinate` nodes show of a file's way of writing numbers.
#[derive(Default)]
struct CommaEvidence {
    /// Whether a comma stands between two digits, inside a triple of numbers.
    has_comma_inside_point: bool,
    /// Whether a number has a decimal point, or has such commas on both sides.
    has_separators: bool,
}

impl CommaEvidence {
    fn are_decimal(&self) -> bool {
        self.has_comma_inside_point && !self.has_separators
    }
}

struct Parser<'a> {
    path: &'a str,
    lexer: Lexer<'a>,
    nodes: Vec<VrmlNode>,
    /// The `DEF` names in scope. A name maps to `None` while its node is being parsed, so that
    /// `USE` cannot make a cycle.
    names: HashMap<&'a str, Option<NodeIndex>>,
    prototypes: HashMap<&'a str, NodeIndex>,
    /// For each `PROTO` declaration, the prototype that its name meant before. That meaning is
    /// restored at the end of the enclosing prototype's body.
    shadowed: Vec<(&'a str, Option<NodeIndex>)>,
    depth: usize,
    has_decimal_commas: bool,
    commas: CommaEvidence,
}

impl<'a> Parser<'a> {
    fn new(path: &'a str, text: &'a str, has_decimal_commas: bool) -> Self {
        Self {
            path,
            lexer: Lexer::of(text),
            nodes: Vec::new(),
            names: HashMap::new(),
            prototypes: HashMap::new(),
            shadowed: Vec::new(),
            depth: 0,
            has_decimal_commas,
            commas: CommaEvidence::default(),
        }
    }

    fn nodes_until(&mut self, end: Token) -> Result<Vec<NodeIndex>> {
        let mut nodes = Vec::new();
        while !self.lexer.skip(end) {
            if !self.declaration()? {
                nodes.extend(self.node()?);
            }
        }
        Ok(nodes)
    }

    /// Parses a `PROTO`, `EXTERNPROTO` or `ROUTE` if one comes next, and returns whether one did.
    fn declaration(&mut self) -> Result<bool> {
        match self.lexer.next {
            Word("PROTO" | "EXTERNPROTO") => self.nested(Self::prototype)?,
            Word("ROUTE") => {
                while !self.lexer.skip(Word("TO")) {
                    self.name("TO")?;
                }
                // The target is `node.field`, which is up to three tokens if there are spaces
                // around the dot.
                let mut target = String::new();
                for _ in 0..3 {
                    if !target.trim_end_matches('.').contains('.') {
                        target += self.name("a node and its field")?;
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Parses a `PROTO` or `EXTERNPROTO`. An external prototype is not fetched, so its instances
    /// remain nodes of an unknown type.
    fn prototype(&mut self) -> Result<()> {
        let line = self.lexer.line;
        let is_external = self.name("PROTO")? == "EXTERNPROTO";
        let kind = self.name("the prototype's name")?;
        let mut fields = Vec::new();
        let outer_names = std::mem::take(&mut self.names);
        let outer_prototypes = self.shadowed.len();
        self.expect('[')?;
        while !self.lexer.skip(Bracket(']')) {
            let has_default = self.name("a field or \"]\"")?.to_lowercase().ends_with("field");
            let name = self.name("a type").and(self.name("a field's name"))?;
            if has_default && !is_external {
                fields.push((name.into(), self.value(kind, name)?));
            }
        }
        if is_external {
            self.names = outer_names;
            self.value(kind, "url")?;
            return Ok(());
        }
        self.expect('{')?;
        let body = self.nodes_until(Bracket('}'))?.first().copied();
        self.names = outer_names;
        for (inner, outer) in self.shadowed.drain(outer_prototypes..).rev() {
            if let Some(id) = outer {
                self.prototypes.insert(inner, id);
            }
        }
        let id = self.add(kind, line, ProtoRole::Prototype(body), fields);
        self.shadowed.push((kind, self.prototypes.insert(kind, id)));
        Ok(())
    }

    fn node(&mut self) -> Result<Option<NodeIndex>> {
        if self.lexer.skip(Word("NULL")) {
            Ok(None)
        } else if self.lexer.skip(Word("USE")) {
            let known = self.names.get(self.lexer.spelling).copied();
            let known = known.ok_or_else(|| self.unexpected("a name that DEF has given"))?;
            self.lexer.advance();
            Ok(known)
        } else if self.lexer.skip(Word("DEF")) {
            let name = self.name("a name")?;
            self.names.insert(name, None);
            let id = self.nested(Self::definition)?;
            // A nested `DEF` of the same name comes later in the file, so it keeps the name.
            self.names.entry(name).or_default().get_or_insert(id);
            self.nodes[id].name = name.into();
            Ok(Some(id))
        } else {
            self.nested(Self::definition).map(Some)
        }
    }

    fn definition(&mut self) -> Result<NodeIndex> {
        let line = self.lexer.line;
        let kind = self.word("a node")?;
        let mut fields = Vec::new();
        let role = self
            .prototypes
            .get(kind)
            .map_or(ProtoRole::Plain, |proto| ProtoRole::InstanceOf(*proto));
        self.expect('{')?;
        while !self.lexer.skip(Bracket('}')) {
            if self.declaration()? {
                continue;
            }
            let name = self.word("a field or \"}\"")?;
            // A `Script` node declares its own fields and events.
            let is_event = matches!(name, "eventIn" | "eventOut");
            if is_event || matches!(name, "field" | "exposedField") {
                self.name("a type").and(self.name("a field's name"))?;
            }
            if !is_event || self.lexer.next == Word("IS") {
                fields.push((name.into(), self.value(kind, name)?));
            }
        }
        Ok(self.add(kind, line, role, fields))
    }

    fn numbers(&mut self, kind: &str, field: &str) -> Result<Vec<f64>> {
        let is_coordinates = (kind, field) == ("Coordinate", "point");
        let has_fractions =
            self.has_decimal_commas && !field.ends_with("Index") && field != "image";
        let mut numbers = Vec::new();
        let mut is_after_comma = false;
        while let Number(mut number) = self.lexer.next {
            let whole = self.lexer.spelling;
            let is_before_comma = self.lexer.is_before_inner_comma();
            self.lexer.advance();
            if has_fractions && is_before_comma {
                let parsed = format!("{whole}.{}", self.lexer.spelling).parse();
                number = parsed.map_err(|_| self.unexpected("decimals"))?;
                self.lexer.advance();
            }
            numbers.push(number);
            if is_coordinates {
                self.commas.has_comma_inside_point |= is_before_comma && numbers.len() % 3 != 0;
                self.commas.has_separators |=
                    whole.contains('.') || is_before_comma && is_after_comma;
            }
            is_after_comma = is_before_comma;
        }
        Ok(numbers)
    }

    /// Parses the value of a `field` in a node of the type `kind`.
    fn value(&mut self, kind: &str, field: &str) -> Result<FieldValue> {
        let is_list = self.lexer.skip(Bracket('['));
        let value = match self.lexer.next {
            Number(_) => FieldValue::Numbers(self.numbers(kind, field)?),
            Text(_) => {
                let mut texts = Vec::new();
                while let Text(text) = self.lexer.next {
                    let pieces = text.split(r"\\").map(|piece| piece.replace(r#"\""#, "\""));
                    texts.push(Vec::from_iter(pieces).join(r"\"));
                    self.lexer.advance();
                }
                FieldValue::Texts(texts)
            }
            _ if is_list => return self.nodes_until(Bracket(']')).map(FieldValue::Nodes),
            Word("TRUE" | "FALSE") => FieldValue::Flag(self.word("a flag")? == "TRUE"),
            Word("IS") => FieldValue::Is(self.word("IS").and(self.name("a field's name"))?.into()),
            Word(_) => FieldValue::Nodes(Vec::from_iter(self.node()?)),
            _ => return Err(self.unexpected("a value")),
        };
        if is_list {
            self.expect(']')?;
        }
        Ok(value)
    }

    fn add(
        &mut self,
        kind: &str,
        line: usize,
        role: ProtoRole,
        mut fields: Vec<(String, FieldValue)>,
    ) -> NodeIndex {
        fields.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.nodes.push(VrmlNode { kind: kind.into(), name: String::new(), line, role, fields });
        self.nodes.len() - 1
    }

    fn nested<T>(&mut self, read: fn(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(error_at_line(self.path, self.lexer.line, too_deep()));
        }
        self.depth += 1;
        let parsed = read(self)?;
        self.depth -= 1;
        Ok(parsed)
    }

    /// Consumes a word or a number as a name. Exporters write names that the standard forbids, such
    /// as numbers. `wanted` describes the expected token in the error.
    fn name(&mut self, wanted: &str) -> Result<&'a str> {
        let (Word(_) | Number(_), name) = (self.lexer.next, self.lexer.spelling) else {
            return Err(self.unexpected(wanted));
        };
        self.lexer.advance();
        Ok(name)
    }

    /// Consumes a name that does not start like a number, so that a mistyped number is an error.
    fn word(&mut self, wanted: &str) -> Result<&'a str> {
        if self
            .lexer
            .spelling
            .starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        {
            return Err(self.unexpected(wanted));
        }
        self.name(wanted)
    }

    fn expect(&mut self, bracket: char) -> Result<()> {
        if self.lexer.skip(Bracket(bracket)) {
            Ok(())
        } else {
            Err(self.unexpected(Bracket(bracket)))
        }
    }

    fn unexpected(&self, wanted: impl std::fmt::Display) -> Error {
        error_at_line(
            self.path,
            self.lexer.line,
            format!("{} in place of {wanted}", self.lexer.next),
        )
    }
}
