import * as vscode from "vscode";

import type { Following } from "./server/server";
import { withoutLinks } from "./text";

/** Do work behind a notification with a bar and a Cancel button. Cancelled work resolves to undefined. */
export async function withProgress<T>(
  title: string,
  work: (following: Following & { token: vscode.CancellationToken }) => Promise<T>,
): Promise<T | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title: withoutLinks(title), cancellable: true };
  return vscode.window.withProgress(options, async (progress, token) => {
    let shown = 0;
    const onProgress: Following["onProgress"] = (message, percentage = shown) => {
      // The total grows as tests are found, and the bar can't go back.
      const increment = Math.max(0, percentage - shown);
      shown += increment;
      progress.report({ message: message && withoutLinks(message), increment: increment || undefined });
    };
    try {
      return await work({ token, onProgress });
    } catch (error) {
      if (token.isCancellationRequested) return undefined;
      throw error;
    }
  });
}
