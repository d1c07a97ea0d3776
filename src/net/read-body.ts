export interface Body {
  readonly bytes: Buffer;
  /** In lower case, with no parameters. Empty if the response names none. */
  readonly mimeType: string;
  readonly charset: string | undefined;
}

/** The whole body. `checkSize` is told how much has come so far, and throws to stop the download. */
export async function readBody(response: Response, checkSize: (bytes: number) => void): Promise<Body> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    checkSize(size);
    chunks.push(chunk);
  }
  const [mimeType = "", ...parameters] = (response.headers.get("content-type") ?? "").toLowerCase().split(";");
  const charset = /charset="?([\w:.-]+)/.exec(parameters.join())?.[1];
  return { bytes: Buffer.concat(chunks), mimeType: mimeType.trim(), charset };
}
