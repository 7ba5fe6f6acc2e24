//! Images that are patched instead of built.
