import { labEnv } from "../../support/lab.ts";
import { storeContract } from "../contract.ts";

storeContract("a local folder", async () => ({ state: { backend: "local" }, env: labEnv() }));
