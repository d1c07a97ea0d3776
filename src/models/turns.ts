export interface RoleGroup<Piece> {
  readonly role: string;
  readonly content: Piece[];
}

/** For formats that refuse an empty turn, and want the results of parallel calls in one. */
export function joinTurns<Piece>(turns: readonly RoleGroup<Piece>[]): RoleGroup<Piece>[] {
  const joined: RoleGroup<Piece>[] = [];
  for (const { role, content } of turns) {
    const last = joined.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length > 0) joined.push({ role, content: [...content] });
  }
  return joined;
}
