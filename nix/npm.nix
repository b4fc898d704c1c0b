# A package from npm, exactly as a package-lock.json pins it. That file has hashes but no addresses, which
# importNpmLock needs. `npm pack` finds the address, and gives the very bytes that were hashed.
{
  lib,
  runCommand,
  makeBinaryWrapper,
  cacert,
  nodejs_24,
  lockFile,
  package,
  # The command that it provides, if it is one.
  program ? null,
  description,
}:
let
  locked = lib.filterAttrs (path: entry: path != "" && !(entry.dev or false)) (lib.importJSON lockFile).packages;
  home = "node_modules/${package}";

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

  wrap = "makeWrapper ${nodejs_24}/bin/node $out/bin/${program} --add-flags $out/lib/${home}/${locked.${home}.bin.${program}}";

  unpack = path: entry: ''
    mkdir -p $out/lib/${path}
    tar -xzf ${tarball path entry} -C $out/lib/${path} --strip-components 1 --delay-directory-restore
    chmod -R u+rwX $out/lib/${path}
  '';
in
runCommand "evie-${if program == null then baseNameOf package else program}-${locked.${home}.version}"
  {
    nativeBuildInputs = [ makeBinaryWrapper ];
    meta = {
      inherit description;
      platforms = lib.platforms.linux;
    }
    // lib.optionalAttrs (program != null) { mainProgram = program; };
  }
  ''
    ${lib.concatStrings (lib.mapAttrsToList unpack locked)}
    ${lib.optionalString (program != null) wrap}
  ''
