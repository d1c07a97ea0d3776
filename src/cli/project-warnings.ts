import type { Problem, Project, ProjectOptions } from "../project/project.ts";
import { noCardsWarning } from "./no-cards.ts";
import { profileWarnings } from "./profile-warnings.ts";

export function projectWarnings(project: Project, options: ProjectOptions): Problem[] {
  return [...project.warnings, ...noCardsWarning(project, options), ...profileWarnings(project)];
}
