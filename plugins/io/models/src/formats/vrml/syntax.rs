//! From a file's text to its graph. It knows no kind of node, and so reads them all.

use super::graph::{Graph, MAX_DEPTH, Node, NodeId, Role, Value, fault, too_deep};
use super::tokens::Token::{self, Bracket, End, Number, Text, Word};
use super::tokens::Tokens;
use madake_module::{Error, Result};
use std::collections::HashMap;

pub(super) fn parse(path: &str, text: &str) -> Result<Graph> {
    let (nodes, names, prototypes, shadowed) = Default::default();
    let mut parser =
        Parser { path, tokens: Tokens::of(text), nodes, names, prototypes, shadowed, depth: 0 };
    let roots = parser.nodes_until(End)?;
    Ok(Graph { path: path.into(), nodes: parser.nodes, roots })
}

struct Parser<'a> {
    path: &'a str,
    tokens: Tokens<'a>,
    nodes: Vec<Node>,
    /// A name stands for nothing while its node is being read, so the graph has no cycle.
    names: HashMap<&'a str, Option<NodeId>>,
    prototypes: HashMap<&'a str, NodeId>,
    /// What each prototype's name stood for before, to be so again outside the one that holds it.
    shadowed: Vec<(&'a str, Option<NodeId>)>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn nodes_until(&mut self, end: Token) -> Result<Vec<NodeId>> {
        let mut nodes = Vec::new();
        while !self.tokens.skip(end) {
            if !self.declaration()? {
                nodes.extend(self.node()?);
            }
        }
        Ok(nodes)
    }

    /// Reads a prototype or a route, if one comes next.
    fn declaration(&mut self) -> Result<bool> {
        match self.tokens.next {
            Word("PROTO" | "EXTERNPROTO") => self.nested(Self::prototype)?,
            Word("ROUTE") => {
                while !self.tokens.skip(Word("TO")) {
                    self.name("TO")?;
                }
                // There may be spaces around the dot.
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

    /// An external one is not fetched, so its instances stay nodes of an unknown kind.
    fn prototype(&mut self) -> Result<()> {
        let (line, is_external) = (self.tokens.line, self.name("PROTO")? == "EXTERNPROTO");
        let (kind, mut fields) = (self.name("the prototype's name")?, Vec::new());
        let (outer_names, outer_prototypes) =
            (std::mem::take(&mut self.names), self.shadowed.len());
        self.expect('[')?;
        while !self.tokens.skip(Bracket(']')) {
            let has_default = self.name("a field or \"]\"")?.to_lowercase().ends_with("field");
            let name = self.name("a type").and(self.name("a field's name"))?;
            if has_default && !is_external {
                fields.push((name.into(), self.value()?));
            }
        }
        if is_external {
            self.names = outer_names;
            return self.value().map(drop);
        }
        self.expect('{')?;
        let body = self.nodes_until(Bracket('}'))?.first().copied();
        self.names = outer_names;
        for (inner, outer) in self.shadowed.drain(outer_prototypes..).rev() {
            self.prototypes.extend(outer.map(|id| (inner, id)));
        }
        let id = self.add(kind, line, Role::Prototype(body), fields);
        self.shadowed.push((kind, self.prototypes.insert(kind, id)));
        Ok(())
    }

    fn node(&mut self) -> Result<Option<NodeId>> {
        if self.tokens.skip(Word("NULL")) {
            Ok(None)
        } else if self.tokens.skip(Word("USE")) {
            let known = self.names.get(self.tokens.spelling).copied();
            let known = known.ok_or_else(|| self.unexpected("a name that DEF has given"))?;
            self.tokens.advance();
            Ok(known)
        } else if self.tokens.skip(Word("DEF")) {
            let name = self.name("a name")?;
            self.names.insert(name, None);
            let id = self.nested(Self::definition)?;
            // An inner node of the same name comes later in the file, and so keeps it.
            self.names.entry(name).or_default().get_or_insert(id);
            self.nodes[id].name = name.into();
            Ok(Some(id))
        } else {
            self.nested(Self::definition).map(Some)
        }
    }

    fn definition(&mut self) -> Result<NodeId> {
        let (line, kind, mut fields) = (self.tokens.line, self.word("a node")?, Vec::new());
        let role = self.prototypes.get(kind).map_or(Role::Plain, |it| Role::InstanceOf(*it));
        self.expect('{')?;
        while !self.tokens.skip(Bracket('}')) {
            if self.declaration()? {
                continue;
            }
            let name = self.word("a field or \"}\"")?;
            // A script declares its own.
            let is_event = matches!(name, "eventIn" | "eventOut");
            if is_event || matches!(name, "field" | "exposedField") {
                self.name("a type").and(self.name("a field's name"))?;
            }
            if !is_event || self.tokens.next == Word("IS") {
                fields.push((name.into(), self.value()?));
            }
        }
        Ok(self.add(kind, line, role, fields))
    }

    fn value(&mut self) -> Result<Value> {
        let is_list = self.tokens.skip(Bracket('['));
        let value = match self.tokens.next {
            Number(_) => {
                let mut numbers = Vec::new();
                while let Number(number) = self.tokens.next {
                    numbers.push(number);
                    self.tokens.advance();
                }
                Value::Numbers(numbers)
            }
            Text(_) => {
                let mut texts = Vec::new();
                while let Text(text) = self.tokens.next {
                    let pieces = text.split(r"\\").map(|it| it.replace(r#"\""#, "\""));
                    texts.push(Vec::from_iter(pieces).join(r"\"));
                    self.tokens.advance();
                }
                Value::Texts(texts)
            }
            _ if is_list => return self.nodes_until(Bracket(']')).map(Value::Nodes),
            Word("TRUE" | "FALSE") => Value::Flag(self.word("a flag")? == "TRUE"),
            Word("IS") => Value::Is(self.word("IS").and(self.name("a field's name"))?.into()),
            Word(_) => Value::Nodes(Vec::from_iter(self.node()?)),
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
        role: Role,
        mut fields: Vec<(String, Value)>,
    ) -> NodeId {
        fields.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.nodes.push(Node { kind: kind.into(), name: String::new(), line, role, fields });
        self.nodes.len() - 1
    }

    fn nested<T>(&mut self, read: fn(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(fault(self.path, self.tokens.line, too_deep()));
        }
        self.depth += 1;
        read(self).inspect(|_| self.depth -= 1)
    }

    /// Exporters give names that the standard forbids, numbers among them.
    fn name(&mut self, wanted: &str) -> Result<&'a str> {
        let (Word(_) | Number(_), name) = (self.tokens.next, self.tokens.spelling) else {
            return Err(self.unexpected(wanted));
        };
        self.tokens.advance();
        Ok(name)
    }

    /// A name that cannot be a mistyped number.
    fn word(&mut self, wanted: &str) -> Result<&'a str> {
        if self.tokens.spelling.starts_with(|it: char| it.is_ascii_digit() || "+-.".contains(it)) {
            return Err(self.unexpected(wanted));
        }
        self.name(wanted)
    }

    fn expect(&mut self, bracket: char) -> Result<()> {
        let is_there = self.tokens.skip(Bracket(bracket));
        is_there.then_some(()).ok_or_else(|| self.unexpected(Bracket(bracket)))
    }

    fn unexpected(&self, wanted: impl std::fmt::Display) -> Error {
        fault(self.path, self.tokens.line, format!("{} in place of {wanted}", self.tokens.next))
    }
}
