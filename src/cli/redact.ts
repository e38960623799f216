/** Hides the passwords of URLs and connection settings, for text that may quote a command line. */
export function withoutPasswords(message: string): string {
  return message
    .replace(/(:\/\/[^\s:/@]*:)\S*@/g, "$1***@")
    .replace(/((?:password|passwd|secret|token)=)(?:'[^']*'|"[^"]*"|[^\s&'"]+)/gi, "$1***");
}
