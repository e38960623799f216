import { createPublicKey, generateKeyPairSync, hash, verify } from "node:crypto";
import { preAuthEncoding } from "../../src/receipts/attest.js";
import { testDatabase } from "../support/database.js";
import { Folder } from "./support.js";

// From protocol.md of the DSSE specification, version 1.0.0.
const VECTOR = {
  payloadType: "http://example.com/HelloWorld",
  payload: "aGVsbG8gd29ybGQ=",
  encoded: "DSSEv1 29 http://example.com/HelloWorld 11 hello world",
  x: 46950820868899156662930047687818585632848591499744589407958293238635476079160n,
  y: 5640078356564379163099075877009565129882514886557779369047442380624545832820n,
  sig: "A3JqsQGtVsJ2O2xqrI5IcnXip5GToJ3F+FnZ+O88SjtR6rDAajabZKciJTfUiHqJPcIAriEGAHTVeCUjW2JIZA==",
};

it("signs the bytes that the DSSE specification's own signature verifies", () => {
  const encoded = preAuthEncoding(VECTOR.payloadType, Buffer.from(VECTOR.payload, "base64"));
  const [x, y] = [VECTOR.x, VECTOR.y].map((part) =>
    Buffer.from(part.toString(16).padStart(64, "0"), "hex").toString("base64url"),
  );
  const key = createPublicKey({ format: "jwk", key: { kty: "EC", crv: "P-256", x, y } });
  expect(encoded.toString()).toBe(VECTOR.encoded);
  expect(verify("sha256", encoded, { key, dsaEncoding: "ieee-p1363" }, Buffer.from(VECTOR.sig, "base64"))).toBe(true);
});

it("exports a statement, signs it with Ed25519, and refuses once the check has failed", async () => {
  const { receipts } = (await testDatabase()).saver();
  const options = { subject: { files: ["b", "a"] }, cwd: new Folder({ a: "1", b: "2" }).path, issuer: "ci" };
  const { receipt } = await receipts.check("t", "größe", () => true, options);
  const statement = await receipts.attest("t", receipt?.id as string);
  expect(statement).toMatchObject({
    _type: "https://in-toto.io/Statement/v1",
    subject: [
      { name: "files:a,b", digest: { sha256: receipt?.digest } },
      { name: "a", digest: { sha256: hash("sha256", "1") } },
      { name: "b", digest: { sha256: hash("sha256", "2") } },
    ],
    predicateType: "https://in-toto.io/attestation/test-result/v0.1",
    predicate: { result: "PASSED", passedTests: ["größe"], configuration: [{ annotations: { issuer: "ci" } }] },
  });

  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const envelope = await receipts.attest("t", "größe", { key: privateKey });
  const payload = Buffer.from(envelope.payload, "base64");
  const signed = Buffer.concat([Buffer.from(`DSSEv1 28 application/vnd.in-toto+json ${payload.length} `), payload]);
  expect(JSON.parse(payload.toString())).toEqual(statement);
  expect(verify(null, signed, publicKey, Buffer.from(envelope.signatures[0]?.sig ?? "", "base64"))).toBe(true);
  expect(await receipts.attest("t", "größe", { key: privateKey.export({ type: "pkcs8", format: "pem" }) })).toEqual(
    envelope,
  );

  for (const key of [publicKey, "no key", generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey]) {
    await expect(receipts.attest("t", "größe", { key })).rejects.toMatchObject({ code: "INVALID_INPUT" });
  }
  await receipts.check("t", "größe", () => false, options);
  await expect(receipts.attest("t", "größe")).rejects.toThrow(/has failed since/);
});
