# pi, exactly as pi/package-lock.json pins it. That file has hashes but no addresses, which
# importNpmLock needs. `npm pack` finds the address, and gives the very bytes that were hashed.
{
  lib,
  runCommand,
  makeBinaryWrapper,
  cacert,
  nodejs_24,
}:
let
  locked = removeAttrs (lib.importJSON ../pi/package-lock.json).packages [ "" ];
  home = "node_modules/@earendil-works/pi-coding-agent";

  tarball =
    path: entry:
    let
      name = entry.name or (lib.last (lib.splitString "node_modules/" path));
    in
    runCommand (lib.strings.sanitizeDerivationName "${name}-${entry.version}.tgz")
      {
        nativeBuildInputs = [ nodejs_24 ];
        NODE_EXTRA_CA_CERTS = "${cacert}/etc/ssl/certs/ca-bundle.crt";
        impureEnvVars = lib.fetchers.proxyImpureEnvVars;
        outputHashMode = "flat";
        outputHash = entry.integrity;
      }
      ''
        HOME=$TMPDIR npm pack --loglevel error ${lib.escapeShellArg "${name}@${entry.version}"}
        mv ./*.tgz $out
      '';

  unpack = path: entry: ''
    mkdir -p $out/lib/${path}
    tar -xzf ${tarball path entry} -C $out/lib/${path} --strip-components 1 --delay-directory-restore
    chmod -R u+rwX $out/lib/${path}
  '';
in
runCommand "evie-pi-${locked.${home}.version}"
  {
    nativeBuildInputs = [ makeBinaryWrapper ];
    meta = {
      description = "The pi coding agent, in the version that Evie is tested with";
      mainProgram = "pi";
      platforms = lib.platforms.linux;
    };
  }
  ''
    ${lib.concatStrings (lib.mapAttrsToList unpack locked)}
    makeWrapper ${nodejs_24}/bin/node $out/bin/pi --add-flags $out/lib/${home}/${locked.${home}.bin.pi}
  ''
