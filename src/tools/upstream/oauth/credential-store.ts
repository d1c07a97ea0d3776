export interface CredentialKey {
  readonly principal: string;
  readonly name: string;
}

export interface CredentialWrite {
  /** It is written only in the place of this body, so that it cannot undo a sign-in, a disconnect or an erasure. */
  readonly replaces?: string | undefined;
  readonly expiresAt?: number | undefined;
}

/** People's tokens for upstreams. A body is encrypted before it comes here. */
export interface CredentialStore {
  read(key: CredentialKey): Promise<string | undefined>;
  write(key: CredentialKey, body: string, options?: CredentialWrite): Promise<void>;
  delete(key: CredentialKey): Promise<void>;
}
