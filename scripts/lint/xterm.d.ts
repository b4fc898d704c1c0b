// Its own types only declare it under its package's name.
export * from "@xterm/xterm";
