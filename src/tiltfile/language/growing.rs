//! Text that a loop adds to.
//!
//! The crate frees memory only between the statements of a file's top level, so `text += part` in a
//! loop would keep every copy on the way. Such a variable holds a length of a shared buffer instead,
//! and becomes a string where the program reads it.

use std::{cell::OnceCell, fmt, sync::Arc};

use allocative::Allocative;
use anyhow::Result;
use parking_lot::Mutex;
use starlark::values::{
    Freeze, FreezeResult, Freezer, FrozenValue, Heap, NoSerialize, ProvidesStaticType,
    StarlarkValue, Trace, Value, ValueLike, none::NoneType, starlark_value,
};

use super::{call::Operands, text};

/// Shorter text is cheaper to copy.
pub const MIN_BYTES: usize = 256;

#[derive(Debug, Trace, ProvidesStaticType, NoSerialize, Allocative)]
#[allocative(skip)]
struct Growing<'v> {
    #[trace(unsafe_ignore)]
    buffer: Arc<Mutex<String>>,
    length: usize,
    string: OnceCell<Value<'v>>,
}

impl Growing<'_> {
    fn with_text<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        read(&self.buffer.lock()[..self.length])
    }
}

pub fn read<'v>(value: Value<'v>, heap: Heap<'v>) -> Value<'v> {
    value.downcast_ref::<Growing>().map_or(value, |growing| {
        *growing.string.get_or_init(|| growing.with_text(|text| heap.alloc(text)))
    })
}

/// The sum of two texts. Any other operands go to `add`.
pub fn grow<'v>(
    operands: &Operands<'v, '_>,
    add: fn(&Operands<'v, '_>) -> Result<Value<'v>>,
) -> Result<Value<'v>> {
    let (so_far, heap) = (operands[0], operands.heap);
    let grown = operands[1].unpack_str().and_then(|part| {
        let buffer = match so_far.downcast_ref::<Growing>() {
            Some(growing) if growing.buffer.lock().len() == growing.length => {
                growing.buffer.clone()
            }
            _ => {
                let start = read(so_far, heap).unpack_str();
                Arc::new(Mutex::new(start.filter(|text| text.len() >= MIN_BYTES)?.into()))
            }
        };
        buffer.lock().push_str(part);
        let length = buffer.lock().len();
        Some(heap.alloc_complex(Growing { buffer, length, string: OnceCell::new() }))
    });
    grown.map_or_else(|| add(&operands.with_first(read(so_far, heap))), Ok)
}

impl fmt::Display for Growing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.with_text(|text| f.write_str(text))
    }
}

/// The crate asks for this, and then takes what `try_freeze_directly` gives.
impl Freeze for Growing<'_> {
    type Frozen = NoneType;

    fn freeze(self, _: &Freezer) -> FreezeResult<NoneType> {
        unreachable!("growing text freezes as a string")
    }
}

#[starlark_value(type = "growing string")]
impl<'v> StarlarkValue<'v> for Growing<'v> {
    fn length(&self) -> starlark::Result<i32> {
        Ok(self.length.try_into().map_err(anyhow::Error::from)?)
    }

    fn is_in(&self, part: Value<'v>) -> starlark::Result<bool> {
        Ok(self.with_text(|text| text::contains(text.as_bytes(), part))?)
    }

    fn try_freeze_directly(&self, freezer: &Freezer) -> Option<FreezeResult<FrozenValue>> {
        Some(Ok(self.with_text(|text| freezer.alloc(text))))
    }
}
