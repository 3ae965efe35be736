//! The node graph of a parsed VRML file, with field look-up through `PROTO` instances.

use madake_module::{Error, Result};
use nalgebra::{Rotation3, Vector3};
use std::rc::Rc;

/// The deepest nesting of nodes, including nesting through `USE`, `PROTO` and `Inline`.
pub(super) const MAX_DEPTH: usize = 200;

/// An index into [`VrmlGraph::nodes`]. Nodes refer to each other by index, because dropping a long
/// `USE` chain of `Rc`s would overflow the stack.
pub(super) type NodeIndex = usize;

/// A field's value. The syntax does not give a field's type, so a single value is a list of one.
pub(super) enum FieldValue {
    Numbers(Vec<f64>),
    Texts(Vec<String>),
    Flag(bool),
    Nodes(Vec<NodeIndex>),
    /// An `IS` reference to the field with this name in the enclosing prototype.
    Is(String),
}

pub(super) enum ProtoRole {
    Plain,
    /// A `PROTO` declaration, with the first node of its body, to which its instances expand. The
    /// declaration's fields are the default values.
    Prototype(Option<NodeIndex>),
    InstanceOf(NodeIndex),
}

pub(super) struct VrmlNode {
    pub(super) kind: String,
    /// The node's `DEF` name, or empty if it has none.
    pub(super) name: String,
    pub(super) line: usize,
    pub(super) role: ProtoRole,
    /// The fields, sorted by name.
    pub(super) fields: Vec<(String, FieldValue)>,
}

pub(super) struct VrmlGraph {
    /// The file's path, relative to the model's folder.
    pub(super) path: String,
    pub(super) nodes: Vec<VrmlNode>,
    pub(super) roots: Vec<NodeIndex>,
}

pub(super) fn error_at_line(path: &str, line: usize, what: impl std::fmt::Display) -> Error {
    format!("line {line} of {path} has {what}; correct it, or export it again").into()
}

pub(super) fn too_deep() -> String {
    format!("nodes nested more than {MAX_DEPTH} deep")
}

/// Converts an `SFRotation`, which is an axis and an angle.
pub(super) fn rotation([x, y, z, angle]: [f64; 4]) -> Rotation3<f64> {
    Rotation3::new(Vector3::new(x, y, z).try_normalize(0.0).unwrap_or_default() * angle)
}

/// One use of a node, with the prototype scope in which its `IS` fields are resolved.
#[derive(Clone)]
pub(super) struct NodeInstance {
    pub(super) graph: Rc<VrmlGraph>,
    id: NodeIndex,
    /// The prototype instance whose body contains the node, and the nesting depth of that instance.
    scope: Option<(Rc<NodeInstance>, usize)>,
}

impl NodeInstance {
    pub(super) fn roots(graph: &Rc<VrmlGraph>) -> impl Iterator<Item = Self> {
        graph.roots.iter().map(|id| Self { graph: graph.clone(), id: *id, scope: None })
    }

    pub(super) fn node(&self) -> &VrmlNode {
        &self.graph.nodes[self.id]
    }

    pub(super) fn kind(&self) -> &str {
        &self.node().kind
    }

    pub(super) fn error_at_line(&self, what: impl std::fmt::Display) -> Error {
        error_at_line(&self.graph.path, self.node().line, what)
    }

    /// Expands a prototype instance, repeatedly, to its prototype's body. Other nodes are
    /// unchanged.
    pub(super) fn expanded(mut self) -> Result<Self> {
        while let ProtoRole::InstanceOf(prototype) = self.node().role
            && let ProtoRole::Prototype(Some(id)) = self.graph.nodes[prototype].role
        {
            let depth = self.scope.as_ref().map_or(1, |(_, depth)| depth + 1);
            if depth > MAX_DEPTH {
                return Err(self.error_at_line(too_deep()));
            }
            self = Self { graph: self.graph.clone(), id, scope: Some((self.into(), depth)) };
        }
        Ok(self)
    }

    /// Looks up a field through prototype defaults and `IS` references. Returns the value, and the
    /// instance in whose scope the value is to be read.
    fn field(&self, name: &str) -> Option<(&FieldValue, &Self)> {
        let of = |id: NodeIndex| {
            let fields = &self.graph.nodes[id].fields;
            Some(&fields[fields.binary_search_by(|(key, _)| key.as_str().cmp(name)).ok()?].1)
        };
        let default = || match self.node().role {
            ProtoRole::InstanceOf(prototype) => of(prototype),
            _ => None,
        };
        match of(self.id).or_else(default)? {
            FieldValue::Is(outer) => self.scope.as_ref()?.0.field(outer),
            value => Some((value, self)),
        }
    }

    pub(super) fn numbers(&self, name: &str) -> &[f64] {
        if let Some((FieldValue::Numbers(numbers), _)) = self.field(name) { numbers } else { &[] }
    }

    pub(super) fn vector<const N: usize>(&self, name: &str, default: [f64; N]) -> Result<[f64; N]> {
        match self.numbers(name) {
            [] => Ok(default),
            given => given.try_into().map_err(|_| {
                let kind = self.kind();
                let count = given.len();
                self.error_at_line(format!("a {kind} whose {name} has {count} numbers and not {N}"))
            }),
        }
    }

    pub(super) fn number(&self, name: &str, default: f64) -> Result<f64> {
        self.vector(name, [default]).map(|[number]| number)
    }

    pub(super) fn texts(&self, name: &str) -> &[String] {
        if let Some((FieldValue::Texts(texts), _)) = self.field(name) { texts } else { &[] }
    }

    /// Reads a boolean field. A missing field is true, the default of every flag that we read.
    pub(super) fn flag(&self, name: &str) -> bool {
        !matches!(self.field(name), Some((FieldValue::Flag(false), _)))
    }

    /// The nodes in the field `name`, not yet [`expanded`](Self::expanded).
    pub(super) fn children(&self, name: &str) -> impl Iterator<Item = Self> + use<'_> {
        let (ids, writer) = match self.field(name) {
            Some((FieldValue::Nodes(ids), writer)) => (&ids[..], writer),
            _ => (&[][..], self),
        };
        ids.iter().map(|id| Self { id: *id, ..writer.clone() })
    }

    pub(super) fn child(&self, name: &str) -> Result<Option<Self>> {
        self.children(name).next().map(Self::expanded).transpose()
    }
}
