import { crc32, deflateRawSync, deflateSync } from "node:zlib";

export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

export const dataUri = (bytes, type = "") => `data:${type};base64,${Buffer.from(bytes).toString("base64")}`;

/**
 * A PDF. Each page is a list of lines, of which those that start with `# ` are set larger, or `{ deflated }`, its
 * compressed content. A page with no lines has a grey box, as a scan has a picture. `fields` fills a form on page 1.
 */
export function pdf(pages, { encrypted = false, fields = {} } = {}) {
  const objects = ["<< /Type /Catalog /Pages 2 0 R >>", "", "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"];
  const add = (object) => `${objects.push(object)} 0 R`;
  const widgets = Object.entries(fields).map(([name, value]) =>
    add(`<< /Type /Annot /Subtype /Widget /FT /Tx /T (${name}) /V (${value}) /Rect [72 72 300 90] >>`),
  );
  if (widgets.length > 0) objects[0] = objects[0].replace(">>", `/AcroForm << /Fields [${widgets.join(" ")}] >> >>`);
  const kids = pages.map((page, at) => {
    const stream = (page.deflated ?? deflateSync(contentOf(page))).toString("latin1");
    const content = add(
      `<< /Length ${stream.length} /Filter ${page.filters ?? "/FlateDecode"} >>\nstream\n${stream}\nendstream`,
    );
    const rest = `/Resources << /Font << /F1 3 0 R >> >> /Annots [${at === 0 ? widgets.join(" ") : ""}]`;
    return add(`<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents ${content} ${rest} >>`);
  });
  objects[1] = `<< /Type /Pages /Kids [${kids.join(" ")}] /Count ${kids.length} >>`;
  const hash = `<${"ab".repeat(32)}>`;
  const lock = encrypted && add(`<< /Filter /Standard /V 1 /R 2 /P -4 /O ${hash} /U ${hash} >>`);
  let body = "%PDF-1.4\n";
  const entries = objects.map((object, at) => {
    const entry = `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${at + 1} 0 obj\n${object}\nendobj\n`;
    return entry;
  });
  const size = objects.length + 1;
  const trailer = `<< /Size ${size} /Root 1 0 R ${lock ? `/Encrypt ${lock} /ID [${hash} ${hash}]` : ""} >>`;
  const table = `xref\n0 ${size}\n0000000000 65535 f \n${entries.join("")}`;
  return Buffer.from(`${body}${table}trailer\n${trailer}\nstartxref\n${body.length}\n%%EOF\n`, "latin1");
}

function contentOf(lines) {
  if (lines.length === 0) return "0.5 g 72 72 400 600 re f";
  const shown = lines.map((line, at) => {
    const text = line.replace(/^# /, "").replace(/[()\\]/g, "\\$&");
    return `BT /F1 ${line.startsWith("# ") ? 18 : 11} Tf 72 ${770 - at * 24} Td (${text}) Tj ET`;
  });
  return shown.join("\n");
}

/** A small PDF whose one page swells to 4 GiB. */
export function swellingPdf() {
  // Ended with a full flush, a deflate block can be repeated.
  const block = deflateRawSync(Buffer.alloc(2 ** 24, " "), { finishFlush: 3 });
  const stream = Buffer.concat([Buffer.from([0x78, 0x9c]), ...Array(256).fill(block), Buffer.from([3, 0])]);
  return pdf([{ deflated: deflateSync(stream), filters: "[/FlateDecode /FlateDecode]" }]);
}

/** A Word file. Each item is a paragraph, a heading if it starts with `# `, or a table as a list of rows. */
export function docx(items) {
  const paragraph = (text) => {
    const style = text.startsWith("# ") ? '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>' : "";
    return `<w:p>${style}<w:r><w:t>${text.replace(/^# /, "")}</w:t></w:r></w:p>`;
  };
  const row = (cells) => `<w:tr>${cells.map((cell) => `<w:tc>${paragraph(cell)}</w:tc>`).join("")}</w:tr>`;
  const body = items.map((item) =>
    Array.isArray(item) ? `<w:tbl>${item.map(row).join("")}</w:tbl>` : paragraph(item),
  );
  const namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
  return zipOf(
    "word/document.xml",
    `<w:document xmlns:w="${namespace}"><w:body>${body.join("")}</w:body></w:document>`,
  );
}

function zipOf(path, text) {
  const [name, data] = [Buffer.from(path), Buffer.from(text)];
  const packed = deflateRawSync(data);
  const short = (...values) => Buffer.from(Uint16Array.from(values).buffer);
  const long = (...values) => Buffer.from(Uint32Array.from(values).buffer);
  const facts = [short(20, 0, 8, 0, 33), long(crc32(data), packed.length, data.length), short(name.length, 0)];
  const entry = Buffer.concat([long(0x04034b50), ...facts, name, packed]);
  const listing = Buffer.concat([long(0x02014b50), short(20), ...facts, short(0, 0, 0), long(0, 0), name]);
  const end = [long(0x06054b50), short(0, 0, 1, 1), long(listing.length, entry.length), short(0)];
  return Buffer.concat([entry, listing, ...end]);
}
