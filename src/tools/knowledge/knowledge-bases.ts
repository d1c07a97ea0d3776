import { digest } from "../../base/digest.ts";
import type { Log } from "../../base/log.ts";
import type { DocumentReader } from "../../documents/document-reader.ts";
import type { Models } from "../../models/model.ts";
import type { Knowledge } from "../../project/cards/card.ts";
import type { Project } from "../../project/project.ts";
import { boundaryOf } from "../files/boundary.ts";
import { requireWorkspace } from "../workspace.ts";
import type { Collection } from "./collection.ts";
import { KnowledgeBase } from "./knowledge-base.ts";

/** Part of a collection's name. Raise it when files would be cut otherwise, and every index is built again. */
const CUT = 1;

export interface KnowledgeServices {
  readonly reader: DocumentReader;
  readonly models: Models;
  readonly log: Log;
  collection(name: string): Promise<Collection>;
}

/** Cards that name the same files share an index, which outlasts a reload of the cards. */
export class KnowledgeBases {
  readonly #services: KnowledgeServices;
  readonly #bases = new Map<string, { base: KnowledgeBase; project: Project }>();

  constructor(services: KnowledgeServices) {
    this.#services = services;
  }

  get({ patterns, model, root }: Knowledge, project: Project): KnowledgeBase {
    const key = JSON.stringify([[...patterns].sort(), model, root]);
    const known = this.#bases.get(key);
    // A reload can make another file private.
    if (known && known.project !== project) {
      known.project = project;
      known.base.invalidate();
    }
    if (known) return known.base;
    const { reader, models, log, collection } = this.#services;
    const base: KnowledgeBase = new KnowledgeBase({
      ...{ patterns, reader, log },
      boundary: async () => boundaryOf(root ?? requireWorkspace({ host: undefined }, entry.project), entry.project),
      collection: () => collection(digest([CUT, root ?? project.workspace, [...patterns].sort()])),
      embedder: model === undefined ? undefined : () => models.embedder(model),
    });
    const entry = { base, project };
    this.#bases.set(key, entry);
    return base;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#bases.values()].map(({ base }) => base.close()));
  }
}
