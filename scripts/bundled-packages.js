import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules[/\\](@[^/\\]+[/\\])?[^/\\]+/;
const LICENCE_FILE = /^(licen[cs]e|copying|notice)/i;

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

/** The packages that these bundled files came from: each one's manifest, with its folder. */
export function packagesOf(bundledFiles) {
  const folders = bundledFiles.flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []);
  const packages = [...new Set(folders)].map((folder) => ({ ...manifestIn(folder), folder }));
  const byId = new Map(packages.map((each) => [`${each.name}@${each.version}`, each]));
  return [...byId.keys()].sort().map((id) => byId.get(id));
}

/** Most licences ask to go with every copy. */
export function licenceNotices(packages) {
  const packagesByText = new Map();
  for (const { name, version, license, author, folder } of packages) {
    const files = readdirSync(folder, { withFileTypes: true }).filter((f) => f.isFile() && LICENCE_FILE.test(f.name));
    if (files.length === 0 && !license) throw new Error(`${name} has no licence, so it cannot be bundled.`);
    const texts = files.map((file) => readFileSync(join(folder, file.name), "utf8").trim());
    const text = texts.join("\n\n") || `Licence: ${license}. Author: ${author?.name ?? author ?? "not stated"}.`;
    packagesByText.set(text, [...(packagesByText.get(text) ?? []), `${name} ${version}`]);
  }
  const notices = [...packagesByText].map(([text, packages]) => `${packages.join("\n")}\n\n${text}\n`);
  return ["This folder holds code from the packages below.\n", ...notices].join(`\n${"=".repeat(80)}\n\n`);
}

/** A CycloneDX document, since `npm audit` cannot see into a bundle. It has no date, so that each build is the same. */
export function sbom(packages) {
  const own = component(manifestIn("."), "application");
  const components = packages.map((each) => component(each, "library"));
  const dependencies = [{ ref: own.purl, dependsOn: components.map(({ purl }) => purl) }];
  const document = { bomFormat: "CycloneDX", specVersion: "1.6", version: 1, metadata: { component: own } };
  return `${JSON.stringify({ ...document, components, dependencies }, null, 2)}\n`;
}

function component({ name, version, license }, type) {
  const purl = `pkg:npm/${name.replace("@", "%40")}@${encodeURIComponent(version)}`;
  const licenses = typeof license === "string" ? [{ expression: license }] : undefined;
  return { type, "bom-ref": purl, name, version, purl, licenses };
}
