//! Shell code in which a user's text stays text.

/// One line of code for `agent.sh`.
#[derive(Default)]
pub struct Code(pub(super) Vec<u8>);

impl Code {
    /// Adds code. Never pass it a user's text.
    pub fn raw(&mut self, code: &str) -> &mut Self {
        self.0.extend(code.as_bytes());
        self
    }

    /// Adds arguments, which the shell takes byte for byte.
    pub fn words(&mut self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        for word in words {
            self.raw(" '");
            for byte in word.as_ref() {
                match byte {
                    b'\'' => self.0.extend(br"'\''"),
                    b'\n' => self.0.extend(br#"'"$k_nl"'"#),
                    _ => self.0.push(*byte),
                }
            }
            self.raw("'");
        }
        self
    }
}
