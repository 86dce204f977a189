//! Decompresses a gzip body as it arrives.
//!
//! From Kubernetes 1.37 a streaming list is several gzip members back to back, one for each time
//! that the server flushes. reqwest's own decoder stops after the first member.

use std::pin::Pin;

use bytes::{Buf as _, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use futures_util::{Stream, TryStreamExt as _, stream};

/// The most bytes that are decompressed at once. The reader applies its size limits between these
/// pieces, so a small chunk that expands a thousandfold is never held whole.
const PIECE_SIZE: usize = 32 << 10;
/// The decoder yields to other tasks after this many pieces, even if they were all empty.
const PIECES_PER_TURN: usize = 64;
const WINDOW_BITS: u8 = 15;

/// Decompresses all the members in `chunks`, and yields each piece as soon as its bytes have
/// arrived. `fail` makes the error for a body that is damaged or ends inside a member.
pub(crate) fn decompress<E>(
    chunks: impl Stream<Item = Result<Bytes, E>>,
    fail: impl Fn(&str) -> E,
) -> impl Stream<Item = Result<Bytes, E>> {
    let (input, member, has_output, pieces) = Default::default();
    let decoder = Decoder { chunks: Box::pin(chunks), fail, input, member, has_output, pieces };
    stream::try_unfold(decoder, |mut decoder| async move {
        Ok(decoder.next().await?.map(|piece| (piece, decoder)))
    })
}

struct Decoder<S, F> {
    chunks: Pin<Box<S>>,
    fail: F,
    /// What is left of the last chunk.
    input: Bytes,
    /// The member that has begun and not yet ended.
    member: Option<Decompress>,
    /// Whether `member` filled the last piece, so that it may have more without new input.
    has_output: bool,
    pieces: usize,
}

impl<S: Stream<Item = Result<Bytes, E>>, F: Fn(&str) -> E, E> Decoder<S, F> {
    async fn next(&mut self) -> Result<Option<Bytes>, E> {
        loop {
            self.pieces = (self.pieces + 1) % PIECES_PER_TURN;
            if self.pieces == 0 {
                tokio::task::yield_now().await;
            }
            while self.input.is_empty() && !self.has_output {
                self.input = match self.chunks.try_next().await? {
                    Some(chunk) => chunk,
                    None if self.member.is_none() => return Ok(None),
                    None => return Err((self.fail)("its gzip data is incomplete")),
                };
            }
            let member = self.member.get_or_insert_with(|| Decompress::new_gzip(WINDOW_BITS));
            let (mut piece, read_before) = (Vec::with_capacity(PIECE_SIZE), member.total_in());
            let status = member.decompress_vec(&self.input, &mut piece, FlushDecompress::None);
            let status = status.map_err(|_| (self.fail)("its gzip data is damaged"))?;
            self.input.advance((member.total_in() - read_before) as usize);
            self.member.take_if(|_| status == Status::StreamEnd);
            self.has_output = self.member.is_some() && piece.len() == piece.capacity();
            if !piece.is_empty() {
                // Free the unused capacity, since an event may keep these bytes alive for a while.
                return Ok(Some(piece.into_boxed_slice().into()));
            }
        }
    }
}
