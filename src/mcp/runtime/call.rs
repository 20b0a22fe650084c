//! The per-request context passed to a tool handler.

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rmcp::model::{ContentBlock, ProgressNotificationParam, ProgressToken};
use tokio::sync::mpsc::UnboundedSender;

use crate::util::cancellation::CancellationToken;

/// Context of one tool call. The default has no client, and is for tests.
#[derive(Default)]
pub struct ToolContext {
    cancel: CancellationToken,
    progress: Option<(ProgressToken, UnboundedSender<ProgressNotificationParam>)>,
    pub(super) unknown_arguments: Vec<String>,
    images: Mutex<Vec<ContentBlock>>,
}

impl ToolContext {
    pub(super) fn new(
        cancel: CancellationToken,
        progress: Option<(ProgressToken, UnboundedSender<ProgressNotificationParam>)>,
    ) -> ToolContext {
        ToolContext { cancel, progress, ..ToolContext::default() }
    }

    /// Canceled when the client cancels the request or disconnects.
    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Sends a progress notification if the client requested them. `completed` must increase.
    pub fn report_progress(&self, completed: f64, total: Option<f64>, message: &str) {
        if let Some((token, sender)) = &self.progress {
            let mut notification = ProgressNotificationParam::new(token.clone(), completed);
            notification.total = total;
            // Sending fails once the call is canceled and the receiver is dropped.
            let _ = sender.send(notification.with_message(message));
        }
    }

    /// Argument names dropped because of [`super::Tool::with_unknown_arguments_ignored`].
    pub fn unknown_arguments(&self) -> &[String] {
        &self.unknown_arguments
    }

    /// Sends an image after the JSON of a successful result.
    pub fn attach_image(&self, mime_type: &str, bytes: &[u8]) {
        let image = ContentBlock::image(BASE64_STANDARD.encode(bytes), mime_type);
        self.images.lock().push(image);
    }

    pub(super) fn into_images(self) -> Vec<ContentBlock> {
        self.images.into_inner()
    }
}
